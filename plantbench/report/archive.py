"""results.zarr: the study's results from the store, each at its task's name."""

import json
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any, cast

import numpy as np
import zarr

from plantbench import __version__
from plantbench.core.description import AboutRun
from plantbench.core.labels import Labels
from plantbench.core.results import DatasetResults, TaskCost
from plantbench.engine.folder import RunFolder
from plantbench.engine.store import Damaged, Entry, Store, write_array
from plantbench.report.contents import Contents, Outline, TaskRow
from plantbench.report.guard import Guard

FORMAT = 1
TASKS = "_tasks"


def _publish(root: zarr.Group, name: str, entry: Entry) -> None:
    arrays = {field: entry[field] for field in entry.dimensions}
    attributes = {**entry.plain, "key": entry.key, "provenance": entry.provenance}
    group = root.create_group(name, attributes=attributes)
    for field, array in arrays.items():
        write_array(group, field, entry.dimensions[field], array)


def _finished(row: TaskRow, provenance: dict[str, Any]) -> TaskRow:
    versions = "\n".join(
        f"{library} {number}" for library, number in provenance["versions"].items()
    )
    where = {column: provenance[column] for column in ("seconds", "worker", "device", "started")}
    return row._replace(state="done", versions=versions, **where)


def write(path: Path, folder: RunFolder, status: dict[str, Any]) -> None:
    store, wanted, rows = Store(folder.store), set(status["run"]["results"]), []
    root = zarr.create_group(
        path, attributes={"format": FORMAT, "plantbench": __version__, **status["run"]}
    )
    for task in status["tasks"]:
        needs = "\n".join(status["tasks"][i]["name"] for i in task.get("needs", ()))
        key, cause = task["key"] or "", task.get("cause") or ""
        row = TaskRow(task["name"], task["step"], task["state"], key, cause, needs, versions="")
        if row.state in ("done", "stored"):
            try:
                entry = store.open(key)
                if row.name in wanted:
                    _publish(root, row.name, entry)
                row = _finished(row, entry.provenance)
            except Damaged:
                store.discard_if_damaged(key)
                cause = "its stored result is lost or damaged; run again"
                row = row._replace(state="failed", cause=cause)
        rows.append(row)
    table = root.create_group(TASKS)
    for column, values in zip(TaskRow._fields, zip(*rows, strict=True), strict=True):
        write_array(table, column, ["task"], np.array(values))
    with warnings.catch_warnings(action="ignore"):  # that Zarr 3 doesn't specify this yet
        zarr.consolidate_metadata(path)


def _tasks(root: zarr.Group) -> list[TaskRow]:
    columns = [np.asarray(root[f"{TASKS}/{column}"]).tolist() for column in TaskRow._fields]
    return [TaskRow(*row) for row in zip(*columns, strict=True)]


def done(path: Path, run: AboutRun) -> dict[str, str]:
    """The key of each finished task in an archive. None, unless it is of this very run."""
    try:
        root = zarr.open_group(path, mode="r")
        as_stored = json.loads(json.dumps(run))
        if any(root.attrs.get(name) != value for name, value in as_stored.items()):
            return {}
        return {row.name: row.key for row in _tasks(root) if row.state == "done"}
    except (FileNotFoundError, KeyError, ValueError):
        return {}


def read(path: Path, outline: Outline) -> Contents:
    root, nodes = zarr.open_group(path, mode="r"), defaultdict[str, dict[str, object]](dict)
    for name, member in root.members(max_depth=None):
        if isinstance(member, zarr.Array):
            group, _, field = name.rpartition("/")
            array = np.asarray(member[...])
            nodes[group][field] = np.array(array.tolist()) if array.dtype.kind == "T" else array
        elif member.attrs:
            nodes[name] |= member.attrs.asdict()

    run, tasks, datasets = cast(AboutRun, root.attrs.asdict()), _tasks(root), []
    costs = {row.name: TaskCost(row.seconds, row.needs.splitlines()) for row in tasks}
    for name in run["datasets"]:
        home = f"{name}/"
        own = {path.removeprefix(home): nodes[path] for path in nodes if path.startswith(home)}
        if Labels.place in own:
            datasets.append(DatasetResults(name, run, outline.settings, outline.models, own, costs))
    return Contents(outline, run, datasets, tasks, Guard())
