"""The errors that users are meant to read."""

import errno
import os
import signal


class InputError(ValueError):
    """Bad data, settings or environment. The message names the cause and needs no traceback."""


class TasksFailed(RuntimeError):
    """Some tasks failed. All that didn't need them has run, and the report is written."""


class Superseded(InputError):
    """Another run has the output folder, and all that belongs to it."""


class Stopped(BaseException):
    """A signal, raised so that the run unwinds and cancels its jobs."""

    def __init__(self, number: int) -> None:
        self.number = number

    @property
    def requeues(self) -> bool:
        """Whether it is SLURM's warning of the walltime, after which the job starts again."""
        return self.number == signal.SIGUSR1 and "SLURM_JOB_ID" in os.environ


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def printable(text: str) -> str:
    """With the bytes of a file's name that aren't UTF-8 spelled out."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
