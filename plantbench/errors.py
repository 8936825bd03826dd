"""The errors that users are meant to read."""

import errno


class InputError(ValueError):
    """Bad data, settings or environment. The message names the cause and needs no traceback."""


class TasksFailed(RuntimeError):
    """Some tasks failed. All that didn't need them has run, and the report is written."""


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
