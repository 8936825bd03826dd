"""Putting a run's products into its folder: results.zarr, the tables, the figures and the page."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from filelock import FileLock

from plantbench import __version__
from plantbench.engine.folder import RunFolder
from plantbench.engine.task import digest

PRODUCTS = (
    "results.zarr",
    "metrics.csv",
    "predictions.csv",
    "methods.txt",
    "figures",
    "tables",
    "report.html",
)


def publish(folder: RunFolder, status: dict[str, Any], again: bool = False) -> None:
    """Each is written aside and renamed in. Unless `again`, only if it would change."""
    outcome = [[t["name"], t["key"], t["state"].replace("stored", "done")] for t in status["tasks"]]
    stamp, stamp_file = digest([__version__, status["run"], outcome]), folder.store / "published"
    computed = any(task["state"] in ("done", "failed") for task in status["tasks"])
    whole = all((folder.path / name).exists() for name in PRODUCTS)
    if (
        whole
        and not (again or computed)
        and stamp_file.exists()
        and stamp_file.read_text() == stamp
    ):
        return

    from plantbench.report import archive, methods, page, tables
    from plantbench.report.results import Results

    with FileLock(folder.store / "report-lock"):
        stamp_file.unlink(missing_ok=True)
        for abandoned in folder.store.glob("report-draft-*"):
            shutil.rmtree(abandoned)
        with tempfile.TemporaryDirectory(prefix="report-draft-", dir=folder.store) as scratch:
            draft = Path(scratch)
            archive.write(draft / "results.zarr", folder, status)
            results = Results.open(draft / "results.zarr")
            tables.write_csv(tables.metrics(results), draft / "metrics.csv")
            tables.write_csv(tables.predictions(results), draft / "predictions.csv")
            (draft / "methods.txt").write_text(text := methods.paragraph(results), encoding="utf-8")
            page.write(results, text, draft)
            for kind in ("figures", "tables"):
                _keep_foreign_files(folder, draft / kind)
            for name in PRODUCTS:
                if (folder.path / name).is_dir():
                    (folder.path / name).rename(draft / f"old-{name}")
                (draft / name).replace(folder.path / name)
        stamp_file.write_text(stamp)


def _keep_foreign_files(folder: RunFolder, new: Path) -> None:
    """Our old files go with the old report, but not what the user has put beside them."""
    record = folder.store / f"{new.name}.json"
    ours = [path.name for path in new.iterdir()]
    ours_before = json.loads(record.read_text()) if record.exists() else []
    for path in (folder.path / new.name).glob("*"):
        if path.name not in ours + ours_before:
            (shutil.copytree if path.is_dir() else shutil.copy2)(path, new / path.name)
    new.with_name(record.name).write_text(json.dumps(ours))
    new.with_name(record.name).replace(record)
