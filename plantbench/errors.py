"""The errors that users are meant to read."""

import difflib
import errno
import os
import signal
import traceback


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


def suggestion(word: str, known: list[str]) -> str:
    near = difflib.get_close_matches(word, known, n=1, cutoff=0.5)
    near = near or [key for key in known if key.endswith("." + word)]
    return f" Did you mean {near[0]!r}?" if near else ""


def located(error: Exception, paths: tuple[str, ...]) -> str:
    """In one line, with the last place that it passed in a user's code below these paths."""
    theirs = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename.startswith(paths)
        and "-packages" not in frame.filename
        and f"{os.sep}plantbench{os.sep}" not in frame.filename
    ]
    where = f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}{where}"


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def printable(text: str) -> str:
    """With the bytes of a file's name that aren't UTF-8 spelled out."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
