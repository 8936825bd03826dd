"""Results on disk, each a Zarr group in one zip file.

One file costs one inode, is renamed into place in one step, and can't lose a chunk, which Zarr
would read as zeros. Every array is also checked against its hash whenever it is read.
"""

import hashlib
import json
import os
import time
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from plantbench.engine.arguments import Ref
from plantbench.engine.digest import digest
from plantbench.engine.patience import passing_trouble, patiently
from plantbench.engine.result import Output

FORMAT = 1
SUFFIX = ".zarr.zip"
CHUNK = 2**22  # bytes
ALWAYS_CHECKED = 2**23  # bytes; a larger file is checked in full only if it has been touched


class Damaged(Exception):
    """A stored result is missing or isn't what was written. The argument is its key."""


def _read[T](key: str, call: Callable[[], T]) -> T:
    """Raises Damaged only for what is in the file, or for its absence; OSError if it can't tell."""

    def twice() -> T:
        try:
            return call()
        except Exception as error:  # zipfile hides some of the file system's errors altogether
            if passing_trouble(error):
                raise
        return call()

    try:
        return patiently(twice)
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # damage can take any form
        if trouble := passing_trouble(error):
            raise OSError(trouble.errno, trouble.strerror, key) from None
        raise Damaged(key) from error


def _array_digest(array: np.ndarray) -> str:
    if array.dtype.kind in "UT":
        return digest(array.tolist())
    content = hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
    return digest([array.dtype.str, array.shape, content])


def write_array(group: Any, name: str, dimensions: list[str], array: np.ndarray) -> None:
    """In chunks of whole rows, with a codec that is quick to read: a fit reads them each epoch."""
    from zarr.codecs import BloscCodec

    rows = max(1, min(len(array), CHUNK // max(1, array[:1].nbytes))) if array.ndim else None
    group.create_array(
        name,
        shape=array.shape,
        dtype=str if array.dtype.kind in "UT" else array.dtype,
        chunks=(rows, *(max(1, side) for side in array.shape[1:])) if rows else (),
        compressors=BloscCodec(cname="lz4", shuffle="noshuffle"),
        dimension_names=dimensions,
        config={"write_empty_chunks": True},  # looking for them takes a pass
    )[...] = array


class Entry(Mapping):
    """A stored result's fields. Arrays are read when they are asked for."""

    def __init__(self, path: Path, key: str) -> None:
        self._path, self.key = path, key

        def read() -> dict[str, Any]:
            with zipfile.ZipFile(path) as archive:
                return json.loads(archive.read("zarr.json"))["attributes"]

        attributes = _read(key, read)
        self.digests: dict[str, str] = attributes["digests"]
        self.dimensions: dict[str, list[str]] = attributes["dimensions"]
        self.plain: dict[str, Any] = attributes["values"]
        self.provenance: dict[str, Any] = attributes["provenance"]
        self.written: int = attributes["written"]

    def __getitem__(self, field: str) -> Any:
        if field not in self.dimensions:
            return self.plain[field]
        import zarr

        def read() -> np.ndarray:
            with zarr.storage.ZipStore(self._path, mode="r") as archive:
                stored = zarr.open_array(archive, path=field, mode="r", zarr_format=3)
                array = np.asarray(stored[...])
            if _array_digest(array) != self.digests[field]:
                raise ValueError("its hash differs")
            return array

        array = _read(self.key, read)
        return np.array(array.tolist()) if array.dtype.kind == "T" else array

    def __contains__(self, field: object) -> bool:
        return field in self.digests

    def __iter__(self) -> Iterator[str]:
        return iter(self.digests)

    def __len__(self) -> int:
        return len(self.digests)


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, key: str) -> Path:
        return self.folder / (key + SUFFIX)

    def open(self, key: str) -> Entry:
        return Entry(self.path(key), key)

    def _checked(self, key: str, thorough: bool) -> Ref:
        result, path = self.open(key), self.path(key)

        def check() -> None:
            status = path.stat()
            if thorough or status.st_size <= ALWAYS_CHECKED or status.st_mtime != result.written:
                with zipfile.ZipFile(path) as archive:
                    if archive.testzip() is not None or archive.comment != _listing(archive):
                        raise ValueError("a checksum differs")

        _read(key, check)
        return Ref(key, result.digests)

    def find(self, key: str, thorough: bool = False) -> Ref | None:
        """The result, if it is there and whole."""
        with suppress(Damaged, OSError):
            return self._checked(key, thorough)
        return None

    def discard_if_damaged(self, key: str) -> None:
        """Never because it just can't be reached."""
        try:
            self._checked(key, thorough=True)
        except Damaged as damage:
            if not isinstance(damage.__cause__, FileNotFoundError):
                self.discard(key)
        except OSError:
            pass

    def save(self, key: str, output: Output, provenance: dict[str, Any]) -> Ref:
        import zarr

        arrays = {name: value for name, value in output.items() if isinstance(value, tuple)}
        values = {name: value for name, value in output.items() if name not in arrays}
        arrays = {name: (dims.split(), np.asarray(array)) for name, (dims, array) in arrays.items()}
        digests = {name: digest(value) for name, value in values.items()}
        digests |= {name: _array_digest(array) for name, (_, array) in arrays.items()}
        written = int(time.time())
        attributes = {
            "format": FORMAT,
            "values": values,
            "dimensions": {name: dimensions for name, (dimensions, _) in arrays.items()},
            "digests": digests,
            "provenance": provenance,
            "written": written,
        }
        members: dict[str, Any] = {}
        group = zarr.create_group(zarr.storage.MemoryStore(members), attributes=attributes)
        for name, (dimensions, array) in arrays.items():
            write_array(group, name, dimensions, array)

        patiently(lambda: self._write(key, members, written))
        return Ref(key, digests)

    def _write(self, key: str, members: dict[str, Any], written: int) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / f"{key}.{uuid.uuid4().hex}.partial"
        try:
            with partial.open("wb") as stream:
                with zipfile.ZipFile(stream, "w") as archive:
                    for name, content in members.items():
                        archive.writestr(name, content.as_numpy_array().data)
                    archive.comment = _listing(archive)
                stream.flush()
                os.fsync(stream.fileno())
            os.utime(partial, (written, written))
            partial.replace(self.path(key))
        finally:
            partial.unlink(missing_ok=True)

    def discard(self, key: str) -> None:
        self.path(key).unlink(missing_ok=True)

    def sweep(self) -> None:
        """Remove what killed writers left behind."""
        for partial in self.folder.glob(f"*.{'?' * 32}.partial"):
            partial.unlink(missing_ok=True)


def _listing(archive: zipfile.ZipFile) -> bytes:
    """Kept as the archive's comment, since zip has no checksum for its list of files."""
    return digest(archive.namelist()).encode()
