"""Running one task: read its inputs, call its step, store the result. In a worker's child."""

import errno
import inspect
import os
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pkgutil import resolve_name
from typing import Any, NamedTuple

from plantbench import versions
from plantbench.checkpoint import Checkpoint, State
from plantbench.engine.folder import RunFolder
from plantbench.engine.patience import passing_trouble
from plantbench.engine.store import Damaged, Store
from plantbench.engine.task import Ref, Stored, substitute
from plantbench.errors import is_disk_full

DELAY = 10  # seconds before a task that the file system stopped is tried again


class Order(NamedTuple):
    name: str
    key: str
    step: str  # "module:name"
    arguments: dict[str, Any]
    folder: RunFolder
    checkpoint_seconds: float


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


def execute(order: Order, device: str, worker: str) -> Outcome:
    store, started = Store(order.folder.store), time.time()
    # A task whose worker was lost may have been finished all the same.
    if ref := store.find(order.key, thorough=True):
        return Outcome("done", ref=ref)

    # A task that reads outside data has its `source`, and names its hash. All that descend from it
    # inherit the hash; the source, a long list of files, isn't recorded.
    data_hashes = {order.arguments["data_hash"]} if "data_hash" in order.arguments else set()

    def load(leaf: Any) -> Any:
        if not isinstance(leaf, Stored):
            return leaf
        result = store.open(leaf.key)
        data_hashes.update(result.provenance["data_hashes"])
        return result if leaf.field is None else result[leaf.field]

    log, checkpoint = order.folder.log_of(order.name), StoredCheckpoint(order)
    try:
        with log.open("w") as stream:
            for descriptor in (1, 2):  # also catches what C libraries and crashes print
                os.dup2(stream.fileno(), descriptor)
        step = resolve_name(order.step)
        arguments = substitute(order.arguments, load)
        if "checkpoint" in inspect.signature(step.function).parameters:
            arguments["checkpoint"] = checkpoint
        output = step.function(**arguments)
        recorded = {name: each for name, each in order.arguments.items() if name != "source"}
        provenance = {
            "step": step.name,
            "step_version": step.version,
            "arguments": substitute(recorded, _described),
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
        is_unseen = "source" in order.arguments and isinstance(error.__context__, OSError)
        return Outcome(
            "unseen" if is_unseen else "failed",
            f"{type(error).__name__}: {error}".strip().splitlines()[0],
        )
    with suppress(OSError):  # the result is safe
        checkpoint.discard()
        log.unlink(missing_ok=True)
    return Outcome("done", ref=ref, seconds=time.time() - started)


def _described(leaf: Any) -> Any:
    if isinstance(leaf, Stored):
        return leaf.key if leaf.field is None else f"{leaf.key}/{leaf.field}"
    return leaf
