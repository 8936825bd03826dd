"""Objects that live in their backend's own process, since TensorFlow and PyTorch can't share one.

Each process starts when it is first needed, sees the GPU that its parent does, and ends with that.
"""

import os
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from itertools import count
from typing import Any, cast

from plantbench.errors import InputError, located
from plantbench.plumbing.child import Child, ChildDied
from plantbench.plumbing.versions import outside_python

TORCH, ONNX = "PyTorch", "ONNX"
LIBRARIES = {TORCH: ("torch", "timm", "captum"), ONNX: ("onnx", "onnxruntime")}
SERVE = "plantbench.backends.processes:_serve"


class BackendError(RuntimeError):
    """What a model raised in its process, in one line."""


_objects: dict[int, Any] = {}  # in a backend's process


def _serve(
    dropped: list[int], number: int, action: str | Callable, args: tuple, folders: tuple[str, ...]
) -> tuple[Exception | None, Any]:
    """`action` makes the object, or names one of its methods."""
    for each in dropped:
        _objects.pop(each, None)
    try:
        if isinstance(action, str):
            return None, getattr(_objects[number], action)(*args)
        _objects[number] = action(*args)
        return None, None
    except InputError as error:
        return error, None
    except Exception as error:  # their code may raise anything
        return BackendError(located(error, folders)), None


class _Process:
    def __init__(self) -> None:
        self.child, self.numbers = Child({"TF_CPP_MIN_LOG_LEVEL": "2"}), count()
        self.dropped: list[int] = []  # told with the next call, as one may be under way
        self.last: tuple[Hashable, Any] = None, None


_processes: dict[str, _Process] = {}


def _process_of(backend: str) -> _Process:
    if backend not in _processes or _processes[backend].child.process.poll() is not None:
        require(backend)
        for name in LIBRARIES.get(backend, ()):
            with suppress(PackageNotFoundError):  # onnxruntime-gpu has another name
                outside_python[name] = version(name)
        _processes[backend] = _Process()
    return _processes[backend]


class _Proxy:
    def __init__(self, backend: str, folders: tuple[str, ...]) -> None:
        self._backend, self._process, self._folders = backend, _process_of(backend), folders
        self._number = next(self._process.numbers)
        weakref.finalize(self, self._process.dropped.append, self._number)

    def _ask(self, action: str | Callable, *args: object) -> Any:
        waiting = self._process.dropped
        dropped = [waiting.pop() for _ in range(len(waiting))]
        try:
            error, result = self._process.child.call(
                SERVE, dropped, self._number, action, args, self._folders
            )
        except ChildDied as death:
            raise BackendError(f"{self._backend}: {death}") from None
        except BaseException:  # its answer would be taken for the next call's
            self._process.child.close()
            raise
        if error:
            raise error
        return result

    def __getattr__(self, name: str) -> Callable:
        return partial(self._ask, name)


def hosted[T](
    backend: str, make: Callable[..., T], *args: object, folders: tuple[str, ...] = ()
) -> T:
    """Stands in for `make(*args)` there. An error names its line, if that is in these `folders`."""
    proxy = _Proxy(backend, folders)
    proxy._ask(make, *args)
    return cast(T, proxy)


def kept[T](backend: str, key: Hashable, host: Callable[[], T]) -> T:
    """What `host` gave last, if that was for this key and its process still runs."""
    process = _process_of(backend)
    if process.last[0] != key:
        process.last = key, host()
    return process.last[1]


def require(backend: str) -> None:
    if missing := [name for name in LIBRARIES.get(backend, ()) if not find_spec(name)]:
        raise InputError(
            f"{backend} models need {missing[0]}, which isn't installed. Run `make torch`, or "
            "install plantbench with its extra `torch`."
        )


def close_all() -> None:
    """What lived in them is gone."""
    while _processes:
        _processes.popitem()[1].child.close()


def threads() -> int:
    """That this process may use, or 0 for all."""
    return int(os.environ.get("OMP_NUM_THREADS", "0").partition(",")[0] or 0)
