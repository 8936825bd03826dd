"""The one error that users are meant to read."""


class InputError(ValueError):
    """Bad data, settings or environment. The message names the cause and needs no traceback."""
