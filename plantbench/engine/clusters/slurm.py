"""Pools of SLURM jobs that grow and shrink with the work, and wait out a cluster's troubles."""

import os
import shutil
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from plantbench.engine.clusters import controller, remote
from plantbench.engine.clusters.base import Cluster
from plantbench.engine.clusters.controller import Listed, Refused
from plantbench.engine.clusters.job_script import JobScript, name_prefix
from plantbench.engine.clusters.site import Site
from plantbench.engine.folder import RunFolder
from plantbench.errors import InputError, Stopped, Superseded

MOST_ROUNDS = 6  # of jobs that bring no worker, before a pool that never had one is given up
LONGEST_PAUSE = 30  # polls, between two tries
START_SECONDS = 900  # for a running job to bring its worker
AVOID_SECONDS = 1800  # for which a node that failed a job gets no other
UNLISTED_POLLS = 3  # a busy controller may not list a job at once
FUTILE = ("launch failed requeued held", "PartitionTimeLimit")  # reasons that no waiting ends


@dataclass
class _Job:
    cluster: str
    number: str
    round: int | None  # None if an earlier driver submitted it
    state: str = "PENDING"
    reason: str = ""
    node: str = ""
    connected: bool = False
    given_up: bool = False
    unlisted: int = 0
    since: float = field(default_factory=time.monotonic)  # it was last queued, or busy


@dataclass
class _Pool:
    name: str
    script: JobScript
    clusters: set[str]
    jobs: dict[tuple[str, str], _Job] = field(default_factory=dict)  # by cluster and number
    proven: bool = False  # by a worker that came
    round: int = 0  # goes up when one of its jobs fails, so that jobs of one round count once
    failures: int = 0  # rounds in a row
    refusals: int = 0
    cancellations: int = 0  # of jobs that had brought no worker yet
    paused_until: float = 0
    avoided: set[str] = field(default_factory=set)  # nodes
    avoided_since: float = 0
    all_needed_at: float = field(default_factory=time.monotonic)
    trouble: str = ""

    @property
    def live(self) -> list[_Job]:
        return [job for job in self.jobs.values() if not job.given_up]


class SlurmCluster(Cluster):
    def __init__(self, say: Callable[[str], None], site: Site, folder: RunFolder) -> None:
        super().__init__(say)
        self.site, self.folder = site, folder
        self.pools, self.checkpoint_seconds = tuple(site.pools), site.checkpoint_seconds
        scripts = {name: JobScript(site, name, folder) for name in site.pools}
        self._pools = [_Pool(name, each, set(each.clusters)) for name, each in scripts.items()]
        self._polled, self._silence = 0.0, ""

    def describe(self) -> str:
        return "\n".join(
            f"The {pool.name} pool has up to {self.site.pools[pool.name].max_jobs} of these jobs."
            f"\n\n{pool.script.text()}"
            for pool in self._pools
        )

    def check(self) -> None:
        if not shutil.which("sbatch"):
            raise InputError("A cluster file needs SLURM, and there is no sbatch on the PATH.")
        remote.check_interface(self.site.driver_interface)
        if os.environ.get("SLURM_RESTART_COUNT"):
            return  # its first start was checked, so a refusal now is most likely to pass
        for pool in self._pools:
            try:
                controller.check(pool.script.text())
            except Refused as refusal:
                if not refusal.passes:
                    raise InputError(
                        f"SLURM refuses the cluster file's [{pool.name}] jobs: {refusal}"
                    ) from None

    def start(self) -> None:
        keys = self._exits.enter_context(remote.keys_for_this_run(self.folder.store))
        listen = remote.listen_on(self.site.driver_interface)
        self._start_scheduler({}, remote.security(keys), **listen)
        remote.invite(keys, self.scheduler.address)
        self._exits.push(self._leave)

    def _leave(self, _: Any, error: BaseException | None, __: Any) -> None:
        """A driver that will be requeued leaves its jobs their places in the queue."""
        if isinstance(error, Superseded):
            return
        returns = (
            isinstance(error, Stopped) and error.requeues and controller.may_requeue_this_job()
        )
        which = ["--state=RUNNING"] if returns else []
        for pool in self._pools:
            ours = f"--name={pool.script.job_name}", f"--user={os.getuid()}"
            for cluster in pool.clusters:
                try:
                    controller.cancel(cluster, *ours, *which)
                except Refused as refusal:
                    self.say(f"Jobs may be left ({refusal}). To end them: scancel {ours[0]}")

    def waiting_for(self) -> str:
        idle = Counter(
            f"{pool.name} job(s) {job.state.lower()}" + (f" ({job.reason})" if job.reason else "")
            for pool in self._pools
            for job in pool.live
            if not job.connected or job.state != "RUNNING"
        )
        troubles = [self._silence, *(pool.trouble for pool in self._pools)]
        return "; ".join([*(f"{n} {words}" for words, n in idle.items()), *filter(None, troubles)])

    def tend(self, demand: Counter[str]) -> None:
        now = time.monotonic()
        for pool in self._pools:
            for job in pool.live:
                if worker := self._worker(pool, job):
                    if not job.connected:
                        pool.proven, pool.failures, pool.cancellations = True, 0, 0
                        pool.trouble = pool.trouble if pool.refusals else ""
                    if worker.processing or not job.connected:
                        job.since = now
                    job.connected = True
        if now - self._polled < self.site.poll_seconds:
            return
        if self._poll():
            for pool in self._pools:
                most = 0 if pool.name in self.broken else self.site.pools[pool.name].max_jobs
                self._resize(pool, min(most, demand[pool.name]))
        self._polled = time.monotonic()

    def distrust(self, worker: str, cause: str) -> bool:
        self._poll()
        named = {
            remote.worker_name(p.name, j.number): (p, j)
            for p in self._pools
            for j in p.jobs.values()
        }
        pool, job = named.get(worker, (None, None))
        if not (pool and job and job.node):
            return False
        if job.node not in pool.avoided:
            self._avoid(pool, pool.avoided | {job.node})
        if job.node not in pool.avoided:
            return False
        self.say(f"{job.node} is avoided for now, since on that node {cause}")
        for each in (each for each in pool.live if each.node == job.node):
            self._give_back(pool, each)
        return True

    def _worker(self, pool: _Pool, job: _Job) -> Any:
        name = remote.worker_name(pool.name, job.number)
        return next((w for w in list(self.scheduler.workers.values()) if w.name == name), None)

    def _poll(self) -> bool:
        """Bring the jobs up to date. False if SLURM doesn't answer, which says nothing of them."""
        clusters = {cluster for pool in self._pools for cluster in pool.clusters}
        try:
            queues = {each: controller.queue(each, name_prefix(self.folder)) for each in clusters}
        except Refused as refusal:
            if not self._silence:
                self.say(f"SLURM doesn't answer, so this waits: {refusal}")
            self._silence = f"squeue fails: {refusal}"
            return False
        self._silence = ""
        by_name = {pool.script.job_name: pool for pool in self._pools}
        for cluster, listed in ((c, each) for c in clusters for each in queues[c].values()):
            if listed.has_ended:
                continue
            if not (pool := by_name.get(listed.name)):  # of an earlier cluster file
                with suppress(Refused):
                    controller.cancel(cluster, listed.number)
            elif all(job.number != listed.number for job in pool.jobs.values()):
                # An earlier driver's, or one whose sbatch timed out after all had gone well.
                pool.jobs[cluster, listed.number] = _Job(cluster, listed.number, None)
        for pool in self._pools:
            for job in list(pool.jobs.values()):
                self._follow(pool, job, queues[job.cluster].get(job.number))
        return True

    def _follow(self, pool: _Pool, job: _Job, listed: Listed | None) -> None:
        now, has_worker = time.monotonic(), self._worker(pool, job) is not None
        job.unlisted = 0 if listed else job.unlisted + 1
        if listed is None and (has_worker or job.unlisted < UNLISTED_POLLS):
            return
        if listed is None or listed.has_ended:
            del pool.jobs[job.cluster, job.number]
            if job.connected or job.given_up:
                return
            if listed and listed.state in ("CANCELLED", "PREEMPTED"):
                pool.cancellations += 1
                self._pause(pool, pool.cancellations)
            else:
                self._false_start(pool, job, listed.node if listed else "", "It left no output.")
            return
        job.state, job.reason = listed.state, listed.reason.replace("None", "")
        job.node = listed.node
        running = listed.state == "RUNNING"
        if listed.state == "PENDING":
            job.connected = False  # it may have been requeued
        if not (running or job.connected):
            job.since = now
        hung = running and not job.connected and now - job.since > START_SECONDS
        if not job.given_up and (hung or listed.reason in FUTILE):
            self._false_start(pool, job, listed.node, "It hung." if hung else listed.reason)
            job.given_up = True
        # A job can outlast its worker on a node that hangs.
        job.given_up |= job.connected and not has_worker and listed.state in ("RUNNING", "REVOKED")
        if job.given_up:
            self._cancel(job)

    def _cancel(self, job: _Job) -> None:
        job.given_up = True
        with suppress(Refused):  # the next poll tries again
            controller.cancel(job.cluster, job.number)

    def _resize(self, pool: _Pool, wanted: int) -> None:
        now = time.monotonic()
        if pool.avoided and now - pool.avoided_since > AVOID_SECONDS:
            self._avoid(pool, set())
        if pool.failures >= MOST_ROUNDS and not pool.proven:
            if not pool.live:  # any that are queued may yet bring one
                self.broken[pool.name] = f"no {pool.name} worker could start. {pool.trouble}"
        elif now >= pool.paused_until:
            while len(pool.live) < wanted and self._submit(pool):
                pass
        idle = [j for j in pool.live if j.connected and now - j.since > self.site.idle_seconds]
        if wanted >= len(pool.live):
            pool.all_needed_at = now
        # A place in the queue isn't given up at once, since the work may soon grow again.
        unneeded = now - pool.all_needed_at > self.site.idle_seconds
        queued = [job for job in reversed(pool.live) if unneeded and not job.connected]
        for job in [*queued, *idle][: max(0, len(pool.live) - wanted)]:
            self._give_back(pool, job)

    def _give_back(self, pool: _Pool, job: _Job) -> None:
        if worker := self._worker(pool, job):
            self.client.retire_workers([worker.address], close_workers=True)
        self._cancel(job)

    def _pause(self, pool: _Pool, tries: int) -> None:
        polls = min(2 ** min(tries - 1, 10), LONGEST_PAUSE)
        pool.paused_until = time.monotonic() + polls * self.site.poll_seconds

    def _submit(self, pool: _Pool) -> bool:
        try:
            cluster, number = controller.submit(pool.script.text(pool.avoided))
        except Refused as refusal:
            trouble = f"SLURM takes no {pool.name} job now: {refusal}"
            if trouble != pool.trouble:
                self.say(trouble)
            pool.trouble, pool.refusals = trouble, pool.refusals + 1
            self._pause(pool, pool.refusals)
            if not refusal.passes:
                pool.failures += 0 if os.environ.get("SLURM_RESTART_COUNT") else 1
                self._avoid(pool, set())
            return False
        if pool.refusals:
            pool.refusals, pool.trouble = 0, ""
        pool.clusters.add(cluster)
        pool.jobs[cluster, number] = _Job(cluster, number, pool.round)
        return True

    def _false_start(self, pool: _Pool, job: _Job, node: str, otherwise: str) -> None:
        log, lines = self.folder.logs / f"{pool.name}-job-{job.number}.log", []
        with suppress(OSError):
            lines = log.read_text(errors="replace").strip().splitlines()
        where = f" on {node}" if node else ""
        cause = f"{lines[-1]} ({log})" if lines else otherwise
        pool.trouble = f"A {pool.name} job{where} brought no worker: {cause}"
        self.say(pool.trouble)
        if job.round == pool.round:
            pool.round, pool.failures = pool.round + 1, pool.failures + 1
            self._pause(pool, pool.failures)
        if node and job.round is not None and node not in pool.avoided:
            self._avoid(pool, pool.avoided | {node})

    def _avoid(self, pool: _Pool, nodes: set[str]) -> None:
        """Keep new and queued jobs off these nodes. If that leaves none, all are tried again."""
        try:
            if nodes:
                controller.try_out(pool.script.text(nodes))
        except Refused as refusal:
            nodes = nodes if refusal.passes else set()
        if nodes == pool.avoided:
            return
        pool.avoided, pool.avoided_since = nodes, time.monotonic()
        for job in (job for job in pool.live if job.state == "PENDING"):
            with suppress(Refused):  # it may have started
                controller.exclude(job.cluster, job.number, pool.script.excluded(nodes))
