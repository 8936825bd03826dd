"""One process at a time, on any file system and from any node.

The kernel's locks won't do: on GPFS they hold within a node, and Lustre may have none. The holder
of a lease touches a file every second instead. Others watch for that, and compare no clocks.
"""

import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import SoftFileLease, Timeout

HEARTBEAT, DURATION = 1.0, 60.0  # seconds between touches, and without one before others take over


class Lease:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = SoftFileLease(
            path, lease_duration=DURATION, heartbeat_interval=HEARTBEAT, thread_local=False
        )

    def _touched(self) -> int | None:
        with suppress(OSError), self._path.open() as stream:  # opening gets past NFS's cache
            return os.fstat(stream.fileno()).st_mtime_ns
        return None

    def _watch(self) -> Callable[[], bool]:
        """A call that tells whether the file has been touched since now."""
        first = self._touched()
        return lambda: self._touched() not in (first, None)

    def take(self, say: Callable[[str], None]) -> bool:
        """False if its holder is alive. One that died on another node is waited out."""
        was_touched = self._watch()
        for seconds in (4 * HEARTBEAT, 2 * DURATION):
            with suppress(Timeout):
                self._lock.acquire(seconds, cancel_check=was_touched)
                return True
            if was_touched():
                break
            say(f"The last run here may have been killed. Waiting {DURATION:.0f} s to be sure.")
        return False

    def wait_for_turn(self) -> None:
        self._lock.acquire()

    def release(self) -> None:
        self._lock.release()

    def is_kept(self, say: Callable[[str], None]) -> bool:
        """It lapses while the file system is away. Then it is taken again, unless another has."""
        if self._lock.compromise is None:
            return True
        self.release()
        return self.take(say)

    def is_held(self) -> bool:
        """By any process. This writes nothing, so it also works on someone else's run."""
        if self._touched() is None:
            return False
        if (owner := self._lock.owner) and owner.hostname == socket.gethostname():
            import psutil

            if psutil.pid_exists(owner.pid):
                return True
        was_touched, deadline = self._watch(), time.monotonic() + 3 * HEARTBEAT
        while not was_touched() and time.monotonic() < deadline:
            time.sleep(HEARTBEAT / 10)
        return was_touched()
