"""A graph, a folder and a cluster in; a filled store and a status file out."""

import shutil
import time
from typing import Any

from plantbench.engine.clusters.base import Cluster
from plantbench.engine.driver import Driver
from plantbench.engine.folder import RunFolder
from plantbench.engine.ledger import Ledger
from plantbench.engine.progress import Progress
from plantbench.engine.store import Store


def status_of(ledger: Ledger, folder: RunFolder, about: dict[str, Any]) -> dict[str, Any]:
    """What `status` and `report` work from. `about` is passed through."""
    tasks: list[dict[str, Any]] = []
    place = {task: i for i, task in enumerate(ledger.tasks)}
    for task, state in ledger.states().items():
        key = ledger.keys.get(task)
        tasks.append({"name": task.name, "step": task.step.name, "state": state, "key": key})
        tasks[-1]["needs"] = [place[needed] for needed in task.needs]
        if key in ledger.failures:
            attempted, cause = ledger.failures[key]
            log = folder.log_of(attempted.name)
            tasks[-1] |= {"cause": cause, "log": str(log) if log.exists() else None}
    return {**about, "tasks": tasks, "seconds_left": None, "waiting_for": ""}


def compute(
    ledger: Ledger, cluster: Cluster, folder: RunFolder, progress: Progress, about: dict[str, Any]
) -> dict[str, Any]:
    """Compute all that isn't stored, and return the final status. Hold the folder's lock."""
    for store in (folder.store, folder.checkpoints):
        Store(store).sweep()
    for stale in folder.store.glob("keys-*"):
        shutil.rmtree(stale)
    folder.logs.mkdir(exist_ok=True)
    driver, shown = Driver(ledger, cluster, folder), 0.0

    def on_tick() -> None:
        nonlocal shown
        if time.monotonic() - shown >= max(1, len(ledger.tasks) / 500):
            shown = time.monotonic()
            status = status_of(ledger, folder, about)
            status |= {"seconds_left": driver.seconds_left(), "waiting_for": cluster.waiting_for()}
            folder.write_status(status)
            progress.show(status)

    folder.write_status(status_of(ledger, folder, about))
    try:
        if ledger.ready:
            with cluster, progress.live():
                driver.run(on_tick)
    finally:
        ledger.running.clear()
        final = status_of(ledger, folder, about)
        folder.write_status(final)
    return final
