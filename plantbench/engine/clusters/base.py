"""What all clusters share: a scheduler inside the driver's process, and a client for it."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

import dask
from distributed import Client, Scheduler, Security, SpecCluster

from plantbench.engine.worker import WithoutHTTP

DASK_SETTINGS = {
    "distributed.scheduler.allowed-failures": 0,  # the driver decides what to try again
    "distributed.worker.profile.enabled": False,
    "distributed.diagnostics.nvml": False,
    # Dask's watch over itself would cost a twentieth of a core.
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "30s",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.work-stealing-interval": "1s",
}


class _Scheduler(WithoutHTTP, Scheduler):
    pass


class Cluster:
    """A context manager. Until it is entered it starts nothing, and can be asked to `describe`."""

    pools: tuple[str, ...] = ("cpu",)
    checkpoint_seconds: float = 60
    lost_after: float | None = 120  # seconds without a word from a worker
    client: Client

    def __init__(self, say: Callable[[str], None]) -> None:
        self.say = say
        self.broken: dict[str, str] = {}  # pools that can get no worker, and why
        self._exits = ExitStack()

    def describe(self) -> str:
        raise NotImplementedError

    def check(self) -> None:
        """Raise InputError if it can't work here."""

    def start(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Called last, whether or not it was started."""

    def tend(self, demand: Counter[str]) -> None:
        """Called often, with the number of tasks that each pool could be running now."""

    def distrust(self, worker: str, cause: str) -> bool:
        """Move the work off that worker's node. False if there is no other."""
        return False

    def waiting_for(self) -> str:
        """Why there are fewer workers than there could be, if that is known."""
        return ""

    def workers(self) -> Counter[str]:
        """How many each pool has now."""
        return Counter(pool for each in list(self.scheduler.running) for pool in each.resources)

    def _start_scheduler(
        self, workers: dict[str, Any], security: Security | None = None, **listen: Any
    ) -> None:
        patience = {"distributed.scheduler.worker-ttl": self.lost_after}
        self._exits.enter_context(dask.config.set(DASK_SETTINGS | patience))
        options = {"security": security, "dashboard": False, **listen}
        self._dask = self._exits.enter_context(
            SpecCluster(
                workers,
                {"cls": _Scheduler, "options": options},
                security=security,
                silence_logs=logging.CRITICAL,
            )
        )
        self.scheduler: Scheduler = self._dask.scheduler
        self.client = self._exits.enter_context(Client(self._dask, set_as_default=False))

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self._exits.close()
            raise
        return self

    def __exit__(self, *error: Any) -> None:
        self._exits.__exit__(*error)
