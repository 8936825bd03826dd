"""A graph, a folder and a cluster in; a filled store and a status file out."""

import time
from typing import Any

from plantbench.engine.clusters.base import Cluster
from plantbench.engine.driver import Driver
from plantbench.engine.folder import RunFolder
from plantbench.engine.lease import Lease
from plantbench.engine.ledger import Ledger
from plantbench.engine.patience import passing_trouble, patiently
from plantbench.engine.progress import Progress
from plantbench.engine.store import Store
from plantbench.errors import Superseded


def status_of(ledger: Ledger, folder: RunFolder, about: dict[str, Any]) -> dict[str, Any]:
    """What `status` and `report` work from. `about` is passed through."""
    tasks: list[dict[str, Any]] = []
    place = {task: i for i, task in enumerate(ledger.tasks)}
    for task, state in ledger.states().items():
        key = ledger.keys.get(task)
        tasks.append({"name": task.name, "step": task.step.name, "state": state, "key": key})
        tasks[-1]["needs"] = [place[needed] for needed in task.needs if needed in place]
        if key in ledger.failures:
            attempted, cause = ledger.failures[key]
            log = folder.log_of(attempted.name)
            tasks[-1] |= {"cause": cause, "log": str(log) if log.exists() else None}
    return {**about, "tasks": tasks, "seconds_left": None, "waiting_for": ""}


def compute(
    ledger: Ledger,
    cluster: Cluster,
    folder: RunFolder,
    progress: Progress,
    about: dict[str, Any],
    lease: Lease,
) -> dict[str, Any]:
    """Compute all that isn't stored, and return the final status. `lease` is the folder's."""
    for store in (folder.store, folder.checkpoints):
        Store(store).sweep()
    folder.logs.mkdir(exist_ok=True)
    driver, shown = Driver(ledger, cluster, folder), 0.0

    def on_tick() -> None:
        nonlocal shown
        if time.monotonic() - shown < max(1, len(ledger.tasks) / 500):
            return
        shown = time.monotonic()
        try:
            folder.keep(lease)
            status = status_of(ledger, folder, about)
            status |= {"seconds_left": driver.seconds_left(), "waiting_for": cluster.waiting_for()}
            progress.show(status)
            folder.write_status(status)
        except OSError as error:
            if not passing_trouble(error):
                raise

    def record() -> dict[str, Any]:
        ledger.running.clear()
        folder.write_status(status := status_of(ledger, folder, about))
        return status

    patiently(record)
    try:
        if ledger.ready:
            with cluster, progress.live():
                driver.run(on_tick)
    except BaseException as error:
        if not isinstance(error, Superseded):
            patiently(record)
        raise
    return patiently(record)
