"""SLURM's commands, run so that only their arguments count, and what their answers mean."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

from plantbench.plumbing import caches

PATIENCE = 60  # seconds for one command
# A profile's variables override a script's directives, and filter squeue and scancel. Those of the
# driver's own job would pass for the workers'.
INHERITED = ("SBATCH_", "SQUEUE_", "SCANCEL_", "SCONTROL_", "SLURM_")
NEEDED = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_SACK_SOCKET")
ENDED = {"COMPLETING", "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED"}
ENDED |= {"BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY"}
PASSING = re.compile(
    r"(?i)(max|grp)submit|submit limit|timed out|didn't answer|unable to contact|temporar|"
    r"try again|zero bytes|connection (refused|reset|failure)|communication \w+ failure|standby|"
    r"inactive or drain|down, drained|talking to the database|has no number"
)
OTHER_LIMIT = re.compile(r"\b(QOS|Assoc|Max|Grp)(?!\w*Submit)[A-Z]\w+")


class Refused(Exception):
    """The message is SLURM's."""

    @property
    def passes(self) -> bool:
        """Whether to expect another answer later. All limits share one text, after their name."""
        return bool(PASSING.search(str(self))) and not OTHER_LIMIT.search(str(self))


class Listed(NamedTuple):
    number: str
    state: str
    node: str
    reason: str
    name: str

    @property
    def has_ended(self) -> bool:
        """Any state that isn't known to be an end is taken for life."""
        return self.state in ENDED


def _environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if (name in NEEDED or not name.startswith(INHERITED)) and caches.PREFIX not in value
    }


def _call(program: str, cluster: str, *arguments: str, script: str | None = None) -> str:
    command = [program, *([f"--clusters={cluster}"] if cluster else []), *arguments]
    try:
        done = subprocess.run(
            command,
            input=script or "",
            capture_output=True,
            errors="replace",
            env=_environment(),
            timeout=PATIENCE,
        )
    except subprocess.TimeoutExpired:
        raise Refused(f"{program} didn't answer") from None
    except OSError as error:
        raise Refused(f"{program} is temporarily out of reach: {error}") from None
    if done.returncode:
        raise Refused(" ".join((done.stderr or done.stdout).split()))
    return done.stdout


def try_out(script: str) -> None:
    _call("sbatch", "", "--test-only", script=script)


def submit(script: str, *options: str) -> tuple[str, str]:
    """The job's cluster, if SLURM names one, and its number."""
    answer = _call("sbatch", "", "--parsable", *options, script=script)
    if not (found := re.search(r"(?m)^(\d+)(?:;(\S+))?\s*$", answer)):  # sites add greetings
        raise Refused(f"sbatch's answer to the submitted job has no number: {answer.strip()}")
    return found[2] or "", found[1]


def check(script: str) -> None:
    """Like `try_out`, but nodes that are only down or drained are no fault."""
    try:
        try_out(script)
    except Refused as refusal:
        if "node configuration is not available" not in str(refusal):
            raise
        cancel(
            *submit(script, "--begin=now+1hour")
        )  # only a real job tells those from nodes that don't exist


def queue(cluster: str, prefix: str) -> dict[str, Listed]:
    """By number, this user's jobs whose names start so. Those that ended stay for some minutes."""
    options = "--all", "--states=all", "--noheader", f"--user={os.getuid()}"
    answer = _call("squeue", cluster, *options, "--format=%i|%T|%N|%r|%j")
    rows = (line.split("|", 4) for line in answer.splitlines())
    jobs = [Listed(*row) for row in rows if len(row) == 5 and row[4].startswith(prefix)]
    # In a federation, a job is listed as revoked while another cluster runs it.
    return {job.number: job for job in sorted(jobs, key=lambda job: job.state != "REVOKED")}


def cancel(cluster: str, *which: str) -> None:
    _call("scancel", cluster, *which)


def exclude(cluster: str, number: str, nodes: str) -> None:
    _call("scontrol", cluster, "update", f"JobId={number}", f"ExcNodeList={nodes}")


def may_requeue_this_job() -> bool:
    with suppress(Refused):
        return "Requeue=0" not in _call("scontrol", "", "show", "job", os.environ["SLURM_JOB_ID"])
    return True


def requeue_this_job() -> int:
    """Returns an exit status. A slow controller is asked until the walltime ends this process."""
    number = os.environ["SLURM_JOB_ID"]
    print(f"The walltime is nearly over; requeuing job {number}.", file=sys.stderr)
    while True:
        try:
            _call("scontrol", "", "requeue", number)
            return 0
        except Refused as refusal:
            print(f"SLURM doesn't requeue it: {refusal}", file=sys.stderr)
            if not refusal.passes:
                return 1
        time.sleep(5)
