"""The batch script of a pool's workers. It names no driver, so that a queued job suits the next."""

import os
import re
import shlex
import sys
from collections.abc import Iterable

from plantbench.engine.clusters import remote
from plantbench.engine.clusters.site import Site
from plantbench.engine.digest import digest
from plantbench.engine.folder import RunFolder


def name_prefix(folder: RunFolder) -> str:
    """By which the next driver in that folder finds the jobs that this one left."""
    return f"plantbench-{digest(str(folder.path))[:8]}"


class JobScript:
    def __init__(self, site: Site, pool_name: str, folder: RunFolder) -> None:
        pool = site.pools[pool_name]
        theirs = [
            each.removeprefix("#SBATCH").strip() for each in (*site.directives, *pool.directives)
        ]
        log = str(folder.logs).replace("%", "%%") + f"/{pool_name}-job-%j.log"
        ours = {
            "output": shlex.quote(log),
            # These two may come from the profile, where the cluster file is silent.
            "account": site.account or _from_profile("SBATCH_ACCOUNT"),
            "clusters": _from_profile("SLURM_CLUSTERS"),
            "partition": pool.partition,
            "gres": pool.gres,
            "ntasks": 1,
            "cpus-per-task": pool.cores,
            "mem": pool.memory,
            "time": pool.walltime,
        }
        dropped = {each.strip("-= ") for each in (*site.drop_directives, *pool.drop_directives)}
        kept = [f"--{k}={v}" for k, v in ours.items() if v is not None and k not in dropped]
        self._directives = [*kept, "--no-requeue", *theirs]  # of two that clash, the later holds
        worker = [sys.executable, "-P", "-m", remote.__name__, str(folder.store)]
        worker += ["--pool", pool_name, "--device", pool.device or pool_name]
        worker += ["--interface", site.worker_interface] if site.worker_interface else []
        self._lines = ["set -e", *site.setup, *pool.setup, f"exec {shlex.join(worker)}"]
        version = digest([self._directives, self._lines])[:6]
        self.job_name = f"{name_prefix(folder)}-{pool_name}-{version}"

    def _values(self, option: str) -> list[str]:
        given = re.findall(rf"(?:^|\s)(?:{option})[=\s]*(\S+)", " ".join(self._directives))
        return [given[-1].strip("'\"")] if given else []

    @property
    def clusters(self) -> list[str]:
        """Where its jobs may go. "" is the one that SLURM's commands reach by default."""
        named = [
            name for each in self._values("--clusters?(?![\\w-])|-M") for name in each.split(",")
        ]
        return [name for name in named if name != "all"] or [""]

    def excluded(self, avoided: Iterable[str]) -> str:
        return ",".join([*self._values("--exclude|-x"), *sorted(avoided)])

    def text(self, avoided: Iterable[str] = ()) -> str:
        directives = [*self._directives, f"--job-name={self.job_name}"]
        directives += [f"--exclude={self.excluded(avoided)}"] if avoided else []
        lines = ["#!/bin/bash", *(f"#SBATCH {each}" for each in directives), "", *self._lines]
        return "\n".join(lines) + "\n"


def _from_profile(variable: str) -> str | None:
    return shlex.quote(value) if (value := os.environ.get(variable)) else None
