"""One allocation: rank 0 drives and schedules, and every other rank is a worker.

MPI only introduces the ranks to each other. The work goes over Dask's TLS, as under SLURM.
"""

import os
import socket
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from plantbench.engine.clusters import remote
from plantbench.engine.clusters.base import Cluster
from plantbench.engine.clusters.local import visible_gpus
from plantbench.engine.folder import RunFolder
from plantbench.engine.worker import NoGPU
from plantbench.errors import InputError

LAUNCH_SIZES = ("SLURM_STEP_NUM_TASKS", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
START_SECONDS = 300


@cache
def world() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        raise InputError(
            "--cluster mpi needs mpi4py and an MPI. `make mpi` installs both."
        ) from None
    if MPI.COMM_WORLD.size > 1:
        return MPI.COMM_WORLD
    if (launched := max(int(os.environ.get(name, 1)) for name in LAUNCH_SIZES)) > 1:
        raise InputError(
            f"The launcher started {launched} separate copies of rank 0, not one MPI job. Use "
            "`srun --mpi=pmi2`, or the mpiexec that belongs to mpi4py's MPI."
        )
    raise InputError("--cluster mpi needs at least two ranks: one drives, and the others work.")


def _plan() -> tuple[list[str | None], str | None]:
    """Each rank's GPU, if it gets one, and the network interface. All ranks must call this."""
    ranks = world().allgather((socket.gethostname(), visible_gpus()))
    taken: set[tuple[str, str | None]] = set()
    gpus: list[str | None] = [None]
    for host, visible in ranks[1:]:
        gpus.append(next((gpu for gpu in visible if (host, gpu) not in taken), None))
        taken.add((host, gpus[-1]))
    loopback = next(name for name in psutil.net_if_addrs() if name.startswith("lo"))
    one_node = len({host for host, _ in ranks}) == 1
    return gpus, os.environ.get("PLANTBENCH_INTERFACE", loopback if one_node else None)


def work_for_rank_zero() -> None:
    """What ranks other than 0 do in place of driving."""
    gpus, interface = _plan()
    rank, invitation = world().rank, world().bcast(None)
    if invitation is None:
        return
    address, keys = invitation
    pool = "cpu" if gpus[rank] is None else "gpu"
    try:
        remote.serve(address, Path(keys), f"{pool}-rank-{rank}", pool, gpus[rank], interface)
    except NoGPU as error:
        # A rank that exits in error takes the whole job down, so this one ends quietly.
        print(f"Rank {rank} stops. {error}", file=sys.stderr)
        Path(keys, f"rank-{rank}.failed").write_text(str(error))


class MPICluster(Cluster):
    def __init__(self, say: Callable[[str], None], folder: RunFolder) -> None:
        super().__init__(say)
        self.folder, self._invited = folder, False
        self._gpus, self._interface = _plan()
        self._expected = Counter("cpu" if gpu is None else "gpu" for gpu in self._gpus[1:])
        self.pools = tuple(sorted(self._expected))

    def describe(self) -> str:
        return f"MPI, with {self._expected['cpu']} CPU and {self._expected['gpu']} GPU workers."

    def check(self) -> None:
        remote.check_interface(self._interface)

    def start(self) -> None:
        self._keys = self._exits.enter_context(remote.keys_for_this_run(self.folder.store))
        self._start_scheduler({}, remote.security(self._keys), **remote.listen_on(self._interface))
        self._invite((self.scheduler.address, str(self._keys)))
        self._seen = dict.fromkeys(self.pools, time.monotonic())
        self._exits.callback(self._await_stragglers)

    def _invite(self, invitation: tuple[str, str] | None) -> None:
        if not self._invited:
            self._invited = True
            world().bcast(invitation)

    def close(self) -> None:
        self._invite(None)

    def _stopped(self) -> list[str]:
        return [path.read_text() for path in self._keys.glob("rank-*.failed")]

    def _await_stragglers(self) -> None:
        """A rank that finds no scheduler would fail the job, though the work is done."""
        deadline = time.monotonic() + remote.CONNECT_SECONDS
        while time.monotonic() < deadline and not self.broken:
            if self.workers().total() + len(self._stopped()) >= self._expected.total():
                return
            time.sleep(0.1)

    def tend(self, demand: Counter[str]) -> None:
        now, workers = time.monotonic(), self.workers()
        for pool in self.pools:
            if workers[pool]:
                self._seen[pool] = now
            elif pool == "gpu" and len(stopped := self._stopped()) == self._expected[pool]:
                self.broken[pool] = f"no gpu worker could start: {max(stopped)}"
            elif now - self._seen[pool] > START_SECONDS:
                self.broken[pool] = f"no {pool} rank has answered for {START_SECONDS} seconds"
