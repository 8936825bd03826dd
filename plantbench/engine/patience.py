"""Waiting out a shared file system's bad moments."""

import errno
import sys
import time
from collections.abc import Callable

PAUSES = (0.1, 0.5, 2, 5, 10, 15, 30)  # seconds
PASSING = {
    *(errno.ESTALE, errno.EIO, errno.EAGAIN, errno.EINTR, errno.EBUSY, errno.ETIMEDOUT),
    *(errno.ENOTCONN, errno.ESHUTDOWN, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENFILE),
}


def passing_trouble(error: BaseException | None) -> OSError | None:
    """The file system's own error, also where a library has raised another in its place."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in PASSING:
            return error
        error = error.__cause__ or error.__context__
    return None


def patiently[T](call: Callable[[], T]) -> T:
    for pause in PAUSES:
        try:
            return call()
        except Exception as error:
            if not (trouble := passing_trouble(error)):
                raise
            print(f"The file system has trouble ({trouble}); trying again.", file=sys.stderr)
        time.sleep(pause)
    return call()
