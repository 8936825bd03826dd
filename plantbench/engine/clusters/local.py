"""Workers on this machine. Scheduler and workers talk inside the process, so no port is opened."""

import os
from collections import Counter
from collections.abc import Callable
from importlib.util import find_spec

import psutil
from dask.system import CPU_COUNT

from plantbench.engine.clusters.base import Cluster
from plantbench.engine.worker import TaskWorker
from plantbench.plumbing.devices import gpu_available

BYTES_PER_WORKER = 3 * 2**30


def visible_gpus() -> list[str]:
    """Each as a value for CUDA_VISIBLE_DEVICES."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [
            gpu for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if gpu not in ("", "-1")
        ]
    if not gpu_available():
        return []
    import cupy

    return [str(i) for i in range(cupy.cuda.runtime.getDeviceCount())]


class LocalCluster(Cluster):
    """A CPU worker for each core, as memory allows; with the `gpu` extra, one for each GPU too."""

    lost_after = None  # they can't be, but after a laptop's sleep or Ctrl-Z they would seem so

    def __init__(self, say: Callable[[str], None], workers: int | None) -> None:
        super().__init__(say)
        affordable = psutil.virtual_memory().total // BYTES_PER_WORKER
        self._cpus = workers or max(1, min(CPU_COUNT, affordable))
        self._gpus = visible_gpus() if find_spec("cupy") else []
        self.pools = ("cpu", "gpu") if self._gpus else ("cpu",)

    def describe(self) -> str:
        return f"This machine, with {self._cpus} CPU and {len(self._gpus)} GPU workers."

    def start(self) -> None:
        roles = {f"cpu-{i}": {"pool": "cpu"} for i in range(self._cpus)}
        roles |= {f"gpu-{gpu}": {"pool": "gpu", "gpu": gpu} for gpu in self._gpus}
        self._start_scheduler(
            {name: {"cls": TaskWorker, "options": role} for name, role in roles.items()},
            protocol="inproc://",
        )
        self.client.wait_for_workers(len(roles))

    def tend(self, demand: Counter[str]) -> None:
        for pool in set(self.pools) - set(self.workers()):
            self.broken[pool] = f"every {pool} worker has stopped"
