"""Running one task: read its inputs, call its step, store the result. In a worker's child."""

import errno
import os
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self, cast

from plantbench.engine.arguments import (
    Outside,
    Ref,
    definitions_of,
    described,
    read_back,
    version_of,
    written,
)
from plantbench.engine.code import Code
from plantbench.engine.folder import RunFolder
from plantbench.engine.ledger import Ledger
from plantbench.engine.patience import passing_trouble
from plantbench.engine.result import Result, output_of
from plantbench.engine.store import Damaged, Entry, Store
from plantbench.engine.task import Step, Task
from plantbench.errors import InputError, is_disk_full
from plantbench.plumbing import plugins, versions
from plantbench.plumbing.checkpoint import Checkpoint, State

DELAY = 10  # seconds before a task that the file system stopped is tried again


class Order(NamedTuple):
    """A task in plain values, which a process can pass on without importing any step."""

    name: str
    key: str
    plugins: list[Path]
    definitions: list[tuple[str, str]]  # the module and name of its step, then of its records
    version: str  # of those, as the driver saw them
    arguments: object
    described: object  # the same, for the provenance
    data_hashes: list[str]  # of the files that it reads itself
    folder: RunFolder
    checkpoint_seconds: float

    @classmethod
    def of(cls, task: Task[Result], ledger: Ledger, folder: RunFolder, seconds: float) -> Self:
        return cls(
            task.name,
            ledger.keys[task],
            list(plugins.files),
            definitions_of(task),
            ledger.versions[task],
            written(dict(task.arguments), ledger.ref),
            described(dict(task.arguments), ledger.ref),
            [each for part in task.parts if isinstance(part, Outside) for each in part.hashes],
            folder,
            seconds,
        )


class Outcome(NamedTuple):
    kind: str  # "done", "failed", "interrupted", "delayed", "unseen", "damaged" or "disk full"
    detail: str = ""  # the cause; for "damaged", the input's key
    ref: Ref | None = None
    seconds: float = 0
    worker: str = ""


class StoredCheckpoint(Checkpoint):
    def __init__(self, order: Order) -> None:
        self._store, self._key = Store(order.folder.checkpoints), order.key
        self._interval, self._saved = order.checkpoint_seconds, time.monotonic()
        self.resumed = False

    def restore(self) -> State | None:
        try:
            saved = self._store.open(self._key)
            state = {name: saved[name].reshape(shape) for name, shape in saved["shapes"].items()}
        except Damaged:
            return None
        self.resumed = True
        return state

    def offer(self, state: Callable[[], State]) -> None:
        if time.monotonic() - self._saved >= self._interval:
            arrays = state()
            flat = {name: (f"{name}_item", array.ravel()) for name, array in arrays.items()}
            shapes = {name: list(array.shape) for name, array in arrays.items()}
            self._store.save(self._key, {**flat, "shapes": shapes}, {})
            self._saved = time.monotonic()

    def discard(self) -> None:
        self._store.discard(self._key)


def _refuse_other_code(order: Order) -> None:
    if version_of(order.definitions, Code()) != order.version:
        raise InputError("Its code has changed since the run began. Run it again.")


def load_step(order: Order) -> Step[..., Result]:
    """And all that its arguments are made of."""
    if order.plugins != plugins.files:
        plugins.use(order.plugins)
    step, *_ = [getattr(plugins.load(module), name) for module, name in order.definitions]
    _refuse_other_code(order)
    return step


def execute(order: Order, device: str, worker: str) -> Outcome:
    store, started = Store(order.folder.store), time.time()
    # A task whose worker was lost may have been finished all the same.
    if ref := store.find(order.key, thorough=True):
        return Outcome("done", ref=ref)

    data_hashes = set(order.data_hashes)

    @cache
    def stored(key: str) -> Entry:
        entry = store.open(key)
        data_hashes.update(entry.provenance["data_hashes"])
        return entry

    log, checkpoint = order.folder.log_of(order.name), StoredCheckpoint(order)
    try:
        with log.open("w") as stream:
            for descriptor in (1, 2):  # also catches what C libraries and crashes print
                os.dup2(stream.fileno(), descriptor)
        step = load_step(order)
        arguments = cast(dict[str, object], read_back(order.arguments, stored))
        if "checkpoint" in step.signature.parameters:
            arguments["checkpoint"] = checkpoint
        if not isinstance(result := step(**arguments), step.returns):
            raise TypeError(f"the step {step.name} didn't return a {step.returns.__name__}")
        _refuse_other_code(order)  # again, since a step imports as it goes
        output = output_of(result)
        provenance = {
            "step": step.name,
            "step_version": order.version,
            "arguments": order.described,
            "data_hashes": sorted(data_hashes),
            "versions": versions.in_use(),
            "device": device,
            "worker": worker,
            "started": datetime.fromtimestamp(started, UTC).isoformat(timespec="milliseconds"),
            "seconds": round(time.time() - started, 3),
            "resumed": checkpoint.resumed,
        }
        ref = store.save(order.key, output, provenance)
    except Damaged as error:
        return Outcome("damaged", error.args[0])
    except Exception as error:
        if is_disk_full(error):
            return Outcome("disk full")
        trouble = passing_trouble(error)  # but a network's errors are the task's own
        if trouble and (trouble.filename or trouble.errno in (errno.ESTALE, errno.EIO)):
            time.sleep(DELAY)
            return Outcome("delayed", f"the file system has trouble: {trouble}")
        traceback.print_exc()
        # The driver has read that data, so another node may be able to.
        is_unseen = bool(order.data_hashes) and isinstance(error.__context__, OSError)
        return Outcome(
            "unseen" if is_unseen else "failed",
            f"{type(error).__name__}: {error}".strip().splitlines()[0],
        )
    with suppress(OSError):  # the result is safe
        checkpoint.discard()
        log.unlink(missing_ok=True)
    return Outcome("done", ref=ref, seconds=time.time() - started)
