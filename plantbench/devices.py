"""NumPy or CuPy: the choice of array library, and moving between them."""

from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from plantbench.errors import InputError

Array = Any  # a NumPy or a CuPy array


def gpu_available() -> bool:
    if find_spec("cupy") is None:
        return False
    import cupy

    return bool(cupy.cuda.is_available())


def array_library(device: str) -> ModuleType:
    """NumPy for "cpu", CuPy for "gpu", and for "auto" CuPy if it has a GPU."""
    if device not in ("auto", "cpu", "gpu"):
        raise InputError(f"device must be 'auto', 'cpu' or 'gpu', not {device!r}")
    if device != "cpu" and gpu_available():
        import cupy

        return cupy
    if device == "gpu":
        raise InputError("A GPU was asked for, but CuPy is missing or finds none. See `make gpu`.")
    return np


def library_of(array: Array) -> ModuleType:
    return np if isinstance(array, np.ndarray | np.generic) else array_library("gpu")


def to_host(array: Array) -> np.ndarray:
    return np.asarray(array) if library_of(array) is np else array.get()
