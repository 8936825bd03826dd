"""Putting a run's products into its folder: results.zarr, the tables, the figures and the page."""

import shutil
import sys
from pathlib import Path
from typing import Any

from plantbench import __version__
from plantbench.engine.folder import RunFolder
from plantbench.engine.lease import Lease
from plantbench.engine.patience import patiently
from plantbench.engine.task import digest
from plantbench.outputs import REPORT, Output


def publish(folder: RunFolder, status: dict[str, Any], again: bool = False) -> None:
    """Each is written aside and renamed in. Unless `again`, only if it would change."""
    outcome = [[t["name"], t["key"], t["state"].replace("stored", "done")] for t in status["tasks"]]
    stamp, stamp_file = digest([__version__, status["run"], outcome]), folder.store / "published"
    computed = any(task["state"] in ("done", "failed") for task in status["tasks"])
    whole = all((folder.path / name).exists() for name in REPORT)
    if (
        whole
        and not (again or computed)
        and stamp_file.exists()
        and stamp_file.read_text() == stamp
    ):
        return

    (turn := Lease(folder.store / "reporter")).wait_for_turn()
    try:
        stamp_file.unlink(missing_ok=True)
        if earlier := patiently(lambda: _write(folder, status)):
            print(f"The report that was here is kept in {earlier}.", file=sys.stderr)
        stamp_file.write_text(stamp)
    finally:
        turn.release()


def _write(folder: RunFolder, status: dict[str, Any]) -> Path | None:
    """Returns where the former report went, if it held anything that this one doesn't."""
    from plantbench.report import archive, methods, page, tables
    from plantbench.report.results import Results

    output, former = Output(folder.path, "run"), folder.path / "results.zarr"
    output.check(*REPORT)
    output.remove_drafts()
    with output.draft() as draft:
        archive.write(new := draft / former.name, folder, status)
        now, before = (archive.done(each, status["run"]) for each in (new, former))
        keys = [(task["key"], before.get(task["name"])) for task in status["tasks"]]
        if now.keys() < before.keys() and all(a == b for a, b in keys if a and b):
            # The store has lost some of this very run, which results.zarr still has.
            shutil.rmtree(new)
            shutil.copytree(former, new)
        results = Results.open(new)
        tables.write_csv(tables.metrics(results), draft / "metrics.csv")
        tables.write_csv(tables.predictions(results), draft / "predictions.csv")
        (draft / "methods.txt").write_text(text := methods.paragraph(results), encoding="utf-8")
        page.write(results, text, draft)
        tasks = results.tasks
        held = tasks[(tasks.state == "done") & tasks.name.isin(status["run"]["results"])]
        return output.install(draft, held.name + " " + held.key)
