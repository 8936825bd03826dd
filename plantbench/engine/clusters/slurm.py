"""Pools of SLURM jobs that grow and shrink with the work, through dask-jobqueue."""

import getpass
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from dask_jobqueue.slurm import SLURMJob

from plantbench.engine.clusters import remote
from plantbench.engine.clusters.base import Cluster
from plantbench.engine.clusters.site import Site
from plantbench.engine.folder import RunFolder
from plantbench.engine.task import digest
from plantbench.errors import InputError

MOST_FALSE_STARTS = 3  # jobs in a row that end, or are refused, without ever bringing a worker
PATIENCE = 120  # seconds for one of SLURM's commands
NO_ADDRESS, NO_KEYS = "tls://DRIVER:PORT", Path("KEYS")


@dataclass
class _Job:
    pool: str
    state: str = "PENDING"
    connected: bool = False
    busy_at: float = field(default_factory=time.monotonic)


def _slurm(*command: str, script: str | None = None) -> subprocess.CompletedProcess:
    try:
        return subprocess.run(
            command, input=script, capture_output=True, text=True, timeout=PATIENCE
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"{command[0]} didn't answer")


class SlurmCluster(Cluster):
    def __init__(self, say: Callable[[str], None], site: Site, folder: RunFolder) -> None:
        super().__init__(say)
        self.site, self.folder = site, folder
        self.pools, self.checkpoint_seconds = tuple(site.pools), site.checkpoint_seconds
        # Named after the folder, so that the next driver there can find what a killed one left.
        self._job_name = f"plantbench-{digest(str(folder.path))[:8]}"
        self._jobs: dict[str, _Job] = {}
        self._false_starts: Counter[str] = Counter()
        self._polled, self._trouble = 0.0, ""

    def _job(self, name: str, address: str = NO_ADDRESS, keys: Path = NO_KEYS) -> SLURMJob:
        site, pool = self.site, self.site.pools[name]
        log = str(self.folder.logs).replace("%", "%%") + f"/{name}-job-%j.log"
        ours = {
            "job-name": self._job_name,
            "output": shlex.quote(log),
            "account": site.account,
            "partition": pool.partition,
            "gres": pool.gres,
            "ntasks": 1,
            "cpus-per-task": pool.cores,
            "mem": pool.memory,
            "time": pool.walltime,
        }
        dropped = {each.strip("-= ") for each in (*site.drop_directives, *pool.drop_directives)}
        directives = [f"--{k}={v}" for k, v in ours.items() if v is not None and k not in dropped]
        return SLURMJob(
            address,
            name=name,
            cores=1,
            processes=1,
            memory=pool.memory + "iB",
            interface=site.worker_interface,
            shebang="#!/bin/bash",
            # Its own directives quote no paths, and drop "--mem" by substring.
            job_directives_skip=["#SBATCH"],
            job_extra_directives=[*directives, "--no-requeue", *site.directives, *pool.directives],
            job_script_prologue=["set -e", *site.setup, *pool.setup],
            python=f"exec {shlex.quote(sys.executable)} -P",
            worker_command=remote.__name__,
            worker_extra_args=[
                *("--keys", shlex.quote(str(keys))),
                *("--pool", name, "--device", pool.device or name),
            ],
        )

    def describe(self) -> str:
        return "\n".join(
            f"The {name} pool has up to {pool.max_jobs} of these jobs. The driver's address and "
            f"the folder of its keys are filled in at the start.\n\n{self._job(name).job_script()}"
            for name, pool in self.site.pools.items()
        )

    def check(self) -> None:
        if not shutil.which("sbatch"):
            raise InputError("A cluster file needs SLURM, and there is no sbatch on the PATH.")
        for name in self.pools:
            trial = _slurm("sbatch", "--test-only", script=self._job(name).job_script())
            if trial.returncode:
                cause = " ".join(trial.stderr.split())
                raise InputError(f"SLURM refuses the cluster file's [{name}] jobs: {cause}")
        remote.check_interface(self.site.driver_interface)

    def start(self) -> None:
        self._cancel_all()
        self._keys = self._exits.enter_context(remote.keys_for_this_run(self.folder.store))
        listen = remote.listen_on(self.site.driver_interface)
        self._start_scheduler({}, remote.security(self._keys), **listen)
        self._exits.callback(self._cancel_all)

    def _cancel_all(self) -> None:
        _slurm("scancel", f"--name={self._job_name}", f"--user={getpass.getuser()}")

    def waiting_for(self) -> str:
        idle = Counter((j.pool, j.state) for j in self._jobs.values() if not j.connected)
        jobs = [f"{count} {pool} job(s) {state.lower()}" for (pool, state), count in idle.items()]
        return "; ".join(filter(None, [*jobs, self._trouble]))

    def tend(self, demand: Counter[str]) -> None:
        now = time.monotonic()
        workers = {str(w.name).rpartition("-")[2]: w for w in list(self.scheduler.workers.values())}
        for number, job in list(self._jobs.items()):
            if worker := workers.get(number):
                if worker.processing or not job.connected:
                    job.busy_at = now
                job.connected, self._false_starts[job.pool] = True, 0
            elif job.connected:  # its worker has gone, though on a hung node the job may linger
                _slurm("scancel", "--state=RUNNING", number)
                del self._jobs[number]
        if now - self._polled < self.site.poll_seconds:
            return
        self._polled = now
        if not self._poll():
            return
        for name, pool in self.site.pools.items():
            wanted = 0 if name in self.broken else min(pool.max_jobs, demand[name])
            jobs = {number: job for number, job in self._jobs.items() if job.pool == name}
            for _ in range(wanted - len(jobs)):
                if not self._submit(name):
                    break
            spare = [
                n for n, job in reversed(jobs.items()) if now - job.busy_at > self.site.idle_seconds
            ]
            for number in sorted(spare, key=workers.__contains__)[: max(0, len(jobs) - wanted)]:
                if worker := workers.get(number):
                    self.client.retire_workers([worker.address], close_workers=True)
                _slurm("scancel", number)
                del self._jobs[number]

    def _poll(self) -> bool:
        """Forget the jobs that have ended. False if SLURM doesn't answer."""
        own = f"--name={self._job_name}", f"--user={getpass.getuser()}"
        answer = _slurm("squeue", "--all", "--noheader", *own, "--format=%i %T (%r)")
        if answer.returncode:
            self._trouble = f"squeue fails: {answer.stderr.strip()}"
            return False
        self._trouble = ""
        states = dict(line.split(" ", 1) for line in answer.stdout.splitlines() if " " in line)
        for number, job in list(self._jobs.items()):
            job.state = states.get(number, "").removesuffix(" (None)")
            if job.state.startswith(("PENDING", "CONFIGURING", "RUNNING", "SUSPENDED")):
                continue
            del self._jobs[number]
            if not job.connected:
                log = self.folder.logs / f"{job.pool}-job-{number}.log"
                lines = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
                self._false_start(
                    job.pool, f"{lines[-1] if lines else 'It left no output.'} ({log})"
                )
        return True

    def _submit(self, pool: str) -> bool:
        job = self._job(pool, self.scheduler.address, self._keys)
        try:
            self._dask.sync(job.start, callback_timeout=PATIENCE)
        except (RuntimeError, TimeoutError) as error:
            cause = " ".join(re.split("stderr:", str(error))[-1].split())
            self._trouble = f"sbatch refuses: {cause}"
            # With other jobs alive, this is most likely the site's limit on jobs.
            if not self._jobs:
                self._false_start(pool, cause)
            return False
        self._jobs[job.job_id] = _Job(pool)
        return True

    def _false_start(self, pool: str, cause: str) -> None:
        self.say(f"A {pool} job brought no worker: {cause}")
        self._false_starts[pool] += 1
        if self._false_starts[pool] >= MOST_FALSE_STARTS and not self.workers()[pool]:
            self.broken[pool] = f"no {pool} worker could start: {cause}"
