"""Seeing a graph through on a cluster, whatever happens to the workers.

A task goes to Dask only when its inputs are stored and a worker is free for it. So no result
lives on a worker, any worker may vanish, and a lost worker takes only its own task along.
"""

import errno
import time
from collections import Counter
from collections.abc import Callable
from itertools import count
from queue import Empty, SimpleQueue

from distributed import Future, KilledWorker

from plantbench.engine.clusters.base import Cluster
from plantbench.engine.execute import Order, Outcome
from plantbench.engine.folder import RunFolder
from plantbench.engine.ledger import Ledger
from plantbench.engine.store import Store
from plantbench.engine.task import Task
from plantbench.engine.worker import run_order

MOST_INTERRUPTIONS = 6  # in a row, with no new checkpoint between them
MOST_DELAYS = 360  # by the file system: an hour's worth, or more
TICK = 0.25  # seconds


class Driver:
    def __init__(self, ledger: Ledger, cluster: Cluster, folder: RunFolder) -> None:
        self.ledger, self.cluster, self.folder = ledger, cluster, folder
        self._futures: dict[Future, str] = {}
        self._finished: SimpleQueue[Future] = SimpleQueue()
        self._started: dict[str, float] = {}
        self._interruptions: Counter[tuple[str, int]] = Counter()
        self._killed: Counter[str] = Counter()  # by worker
        self._delays: Counter[str] = Counter()
        self._attempts = count()

    def run(self, on_tick: Callable[[], None]) -> None:
        """Until every task is done, has failed, or depends on one that has."""
        ledger = self.ledger
        while ledger.ready or ledger.running:
            wanted = [*ledger.ready.values(), *ledger.running.values()]
            self.cluster.tend(Counter(map(self._pool, wanted)))
            self._abandon_broken_pools()
            self._dispatch()
            on_tick()
            try:
                future = self._finished.get(timeout=TICK)
            except Empty:
                continue
            if key := self._futures.pop(future, None):
                self._settle(key, _outcome(future))

    def seconds_left(self) -> float:
        elapsed = {key: time.monotonic() - self._started[key] for key in self.ledger.running}
        return self.ledger.seconds_left(self.cluster.workers().total(), elapsed)

    def _pool(self, task: Task) -> str:
        return task.step.pool_among(self.cluster.pools)

    def _dispatch(self) -> None:
        ledger = self.ledger
        free = self.cluster.workers() - Counter(map(self._pool, ledger.running.values()))
        for key, task in sorted(ledger.ready.items(), key=lambda item: -ledger.urgency[item[1]]):
            if free[pool := self._pool(task)] <= 0:
                continue
            free[pool] -= 1
            order = Order.of(task, ledger, self.folder, self.cluster.checkpoint_seconds)
            # In a closure, or Dask would look through the arguments for keys of its own.
            future = self.cluster.client.submit(
                lambda order=order: run_order(order),
                key=f"{key}-{next(self._attempts)}",
                resources={pool: 1},
            )
            ledger.running[key], self._started[key] = ledger.ready.pop(key), time.monotonic()
            self._futures[future] = key
            future.add_done_callback(self._finished.put)

    def _abandon_broken_pools(self) -> None:
        ledger, broken = self.ledger, self.cluster.broken
        for future, key in list(self._futures.items()):
            if self._pool(ledger.running[key]) in broken and not future.done():
                del self._futures[future]
                ledger.ready[key] = ledger.running.pop(key)
        for key, task in list(ledger.ready.items()):
            if cause := broken.get(self._pool(task)):
                ledger.failures[key] = ledger.ready.pop(key), cause

    def _settle(self, key: str, outcome: Outcome) -> None:
        ledger = self.ledger
        task = ledger.running.pop(key)
        if outcome.ref is not None:
            ledger.refs[key], ledger.seconds[key] = outcome.ref, outcome.seconds
            ledger.resolve()
        elif outcome.kind == "disk full":
            raise OSError(errno.ENOSPC, "No space left on device")
        elif outcome.kind == "delayed" and self._delays[key] < MOST_DELAYS:
            if not self._delays[key]:
                self.cluster.say(f"{task.name} waits, since {outcome.detail}.")
            self._delays[key] += 1
            ledger.ready[key] = task
        elif self._is_the_nodes_fault(outcome) and not self._stuck(key):
            ledger.ready[key] = task
        elif outcome.kind in ("failed", "delayed", "unseen"):
            ledger.failures[key] = task, outcome.detail
        elif self._stuck(key):
            advice = (
                f"its input {outcome.detail} can't be read"
                if outcome.kind == "damaged"
                else f"{outcome.detail}. It may need more memory, or a longer walltime"
            )
            ledger.failures[key] = task, f"stopped {MOST_INTERRUPTIONS} times: {advice}"
        elif outcome.kind == "damaged":
            self.cluster.say(f"The stored result {outcome.detail} is damaged; computing it again.")
            ledger.forget(outcome.detail)
        else:
            self.cluster.say(f"{task.name} was interrupted ({outcome.detail}); it will go on.")
            ledger.ready[key] = task

    def _is_the_nodes_fault(self, outcome: Outcome) -> bool:
        """If it doesn't see the data, or has killed two tasks, and the work can go elsewhere."""
        self._killed[outcome.worker] += outcome.kind == "interrupted"
        kills = outcome.kind == "interrupted" and self._killed[outcome.worker] >= 2
        is_suspect = outcome.worker and (kills or outcome.kind == "unseen")
        return bool(is_suspect and self.cluster.distrust(outcome.worker, outcome.detail))

    def _stuck(self, key: str) -> bool:
        try:
            progress = key, Store(self.folder.checkpoints).path(key).stat().st_ctime_ns
        except OSError:
            progress = key, 0
        self._interruptions[progress] += 1
        return self._interruptions[progress] >= MOST_INTERRUPTIONS


def _outcome(future: Future) -> Outcome:
    try:
        # The timeout is for a worker that is lost between finishing and being asked.
        return future.result(timeout=10)
    except (KilledWorker, TimeoutError):
        return Outcome("interrupted", "its worker was lost")
    except Exception as error:
        return Outcome("interrupted", f"Dask reported {error!r}")
    finally:
        future.release()
