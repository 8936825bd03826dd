"""A run's output folder: where things lie in it, and who may write to it."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plantbench.engine.lease import Lease
from plantbench.engine.patience import patiently
from plantbench.errors import InputError, Superseded
from plantbench.plumbing.outputs import Output


def _say(message: str) -> None:
    print(message, file=sys.stderr)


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

    def check(self) -> None:
        """Raise InputError if a store here would be someone else's folder."""
        Output(self.path, "store").check(self.store.name)

    def _taken(self) -> Superseded:
        return Superseded(
            f"Another plantbench is running in {self.path}. Follow it with `plantbench status`, "
            "or choose another --out."
        )

    @contextmanager
    def locked(self) -> Iterator[Lease]:
        lease = Lease(self.store / "driver")
        try:
            Output(self.path, "store").claim(self.store.name)
            self.store.mkdir(exist_ok=True)
            if not patiently(lambda: lease.take(_say)):
                raise self._taken()
        except OSError as error:
            raise InputError(f"Can't write to {self.path}: {error.strerror}.") from None
        try:
            yield lease
        finally:
            lease.release()

    def keep(self, lease: Lease) -> None:
        """Raise Superseded if another run took over while this one was paused or cut off."""
        if not lease.is_kept(_say):
            raise self._taken()

    def in_use(self) -> bool:
        return Lease(self.store / "driver").is_held()

    def write_status(self, status: dict[str, Any]) -> None:
        partial = self.status.with_suffix(".partial")
        partial.write_text(json.dumps(status))
        partial.replace(self.status)

    def read_status(self) -> dict[str, Any]:
        try:
            return json.loads(patiently(self.status.read_text))
        except (OSError, ValueError):
            if (self.path / "results.zarr").exists():
                raise InputError(
                    f"{self.path} has lost its store, which this needs. Its results are untouched, "
                    "and the run's own command fills the store again."
                ) from None
            raise InputError(f"{self.path} doesn't hold a plantbench run.") from None
