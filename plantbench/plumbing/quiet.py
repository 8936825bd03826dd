"""Keeping TensorFlow's greetings off the terminal. It prints some before it reads any setting."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from plantbench.errors import InputError, Stopped

# What its C++ logs. That includes a "CUDA error" on any machine without a GPU.
GREETING = re.compile(
    rb"[IWE]\d{4} [\d:.]+ |WARNING: All log messages before|To enable the following instructions"
    rb"|=== Source Location Trace|external/\S+:\d+$|Skipping registering GPU|\s*$"
)


@contextmanager
def without_greetings() -> Iterator[None]:
    """All else that was written to standard error follows at the end, and after a crash all."""
    sys.stderr.flush()
    terminal, failed = os.dup(2), True
    with tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), 2)
        try:
            yield
            failed = False
        except (InputError, Stopped, KeyboardInterrupt):
            failed = False
            raise
        finally:
            sys.stderr.flush()
            os.dup2(terminal, 2)
            os.close(terminal)
            held.seek(0)
            os.write(2, b"".join(line for line in held if failed or not GREETING.match(line)))
