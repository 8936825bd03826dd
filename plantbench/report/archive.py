"""results.zarr: the study's results from the store, each at its task's name."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from plantbench import __version__
from plantbench.engine.folder import RunFolder
from plantbench.engine.store import Damaged, Store, write_array

FORMAT = 1
TASK_COLUMNS = {"seconds": np.nan, "worker": "", "device": "", "started": ""}


def write(path: Path, folder: RunFolder, status: dict[str, Any]) -> None:
    store, wanted, rows = Store(folder.store), set(status["run"]["results"]), []
    root = zarr.create_group(
        path, attributes={"format": FORMAT, "plantbench": __version__, **status["run"]}
    )
    for task in status["tasks"]:
        row = {key: task.get(key) or "" for key in ("name", "step", "state", "key", "cause")}
        row |= {
            "needs": "\n".join(status["tasks"][i]["name"] for i in task.get("needs", ())),
            "versions": "",
        }
        rows.append(row)
        row |= TASK_COLUMNS
        if task["state"] not in ("done", "stored"):
            continue
        try:
            result = store.open(task["key"])
            arrays = {name: result[name] for name in result.dimensions if task["name"] in wanted}
        except Damaged:
            store.discard_if_damaged(task["key"])
            row |= {"state": "failed", "cause": "its stored result is lost or damaged; run again"}
            continue
        row |= {"state": "done", **{column: result.provenance[column] for column in TASK_COLUMNS}}
        row["versions"] = "\n".join(map(" ".join, result.provenance["versions"].items()))
        if task["name"] in wanted:
            attributes = {**result.plain, "key": result.key, "provenance": result.provenance}
            group = root.create_group(task["name"], attributes=attributes)
            for name, array in arrays.items():
                write_array(group, name, result.dimensions[name], array)
    table = root.create_group("_tasks")
    for column in rows[0]:
        write_array(table, column, ["task"], np.array([row[column] for row in rows]))
    with warnings.catch_warnings(action="ignore"):  # that Zarr 3 doesn't specify this yet
        zarr.consolidate_metadata(path)


def done(path: Path, run: dict[str, Any]) -> dict[str, str]:
    """The key of each finished task in an archive. None, unless it is of this very run."""
    try:
        root: Any = zarr.open_group(path, mode="r")
        if any(
            root.attrs.get(name) != value for name, value in json.loads(json.dumps(run)).items()
        ):
            return {}
        rows = zip(
            *(root[f"_tasks/{c}"][...].tolist() for c in ("name", "key", "state")), strict=True
        )
        return {name: key for name, key, state in rows if state == "done"}
    except (FileNotFoundError, KeyError, ValueError):
        return {}
