"""Putting a run's products into its folder: results.zarr, the tables, the figures and the page."""

import shutil
import sys
from typing import Any

from plantbench import __version__
from plantbench.engine import code
from plantbench.engine.digest import digest
from plantbench.engine.folder import RunFolder
from plantbench.engine.lease import Lease
from plantbench.engine.patience import patiently
from plantbench.errors import TasksFailed
from plantbench.plumbing.outputs import REPORT, Output
from plantbench.plumbing.record import is_ours
from plantbench.report.contents import Outline


def _plugin_code(outline: Outline) -> list[str]:
    """An edit to a plugin's words changes no result, but it does change the page."""
    kinds = [*outline.models.values(), *map(type, outline.checks)]
    return [code.own_version(kind) for kind in kinds if not is_ours(kind)]


def publish(
    folder: RunFolder, status: dict[str, Any], outline: Outline, again: bool = False
) -> None:
    """Each is written aside and renamed in. Unless `again`, only if it would change."""
    outcome = [[t["name"], t["key"], t["state"].replace("stored", "done")] for t in status["tasks"]]
    stamp = digest([__version__, status["run"], outcome, _plugin_code(outline)])
    stamp_file = folder.store / "published"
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
        if faults := patiently(lambda: _write(folder, status, outline)):
            rest = f"The report has the rest: {folder.path / 'report.html'}"
            raise TasksFailed("\n".join([*faults, rest]))
        stamp_file.write_text(stamp)
    finally:
        turn.release()


def _write(folder: RunFolder, status: dict[str, Any], outline: Outline) -> list[str]:
    """Returns the faults of any plugins' parts."""
    from plantbench.report import archive, methods, page, tables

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
        contents, published = archive.read(new, outline), set(status["run"]["results"])
        tables.write_csv(tables.metrics(contents.datasets), draft / "metrics.csv")
        tables.write_csv(tables.predictions(contents.datasets), draft / "predictions.csv")
        tables.write_csv(tables.verdicts(contents), draft / "verdicts.csv")
        paragraph = methods.paragraph(contents)
        (draft / "methods.txt").write_text(paragraph, encoding="utf-8")
        page.write(contents, paragraph, draft)
        held = [task for task in contents.tasks if task.state == "done" and task.name in published]
        if earlier := output.install(draft, [f"{task.name} {task.key}" for task in held]):
            print(f"The report that was here is kept in {earlier}.", file=sys.stderr)
    return list(contents.guard.faults)
