"""A run's output folder: where things lie in it, and who may write to it."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from plantbench.errors import InputError


@dataclass(frozen=True)
class RunFolder:
    path: Path
    work: str = "status"  # names the status file, so that a later fit leaves the run's alone

    @property
    def store(self) -> Path:
        return self.path / "store"

    @property
    def checkpoints(self) -> Path:
        return self.store / "checkpoints"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def status(self) -> Path:
        return self.store / f"{self.work}.json"

    def log_of(self, task_name: str) -> Path:
        return self.logs / (re.sub(r"[^\w-]+", ".", task_name) + ".log")

    def _lock(self) -> FileLock:
        # The kernel's lock, which a killed process can't leave behind.
        return FileLock(self.store / "lock")

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self.store.mkdir(parents=True, exist_ok=True)
            held = self._lock().acquire(timeout=2)
        except Timeout:
            raise InputError(
                f"Another plantbench is running in {self.path}. Follow it with `plantbench "
                "status`, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(f"Can't write to {self.path}: {error.strerror}.") from None
        with held:
            yield

    def in_use(self) -> bool:
        try:
            with self._lock().acquire(timeout=0):
                return False
        except Timeout:
            return True
        except OSError:  # someone else's run; a live driver keeps the status fresh
            return time.time() - self.status.stat().st_mtime < 120

    def write_status(self, status: dict[str, Any]) -> None:
        partial = self.status.with_suffix(".partial")
        partial.write_text(json.dumps(status))
        partial.replace(self.status)

    def read_status(self) -> dict[str, Any]:
        try:
            return json.loads(self.status.read_text())
        except (OSError, ValueError):
            raise InputError(f"{self.path} doesn't hold a plantbench run.") from None
