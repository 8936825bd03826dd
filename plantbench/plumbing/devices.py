"""NumPy or CuPy: the choice of array library, and moving between them."""

import os
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from plantbench.errors import InputError

Array = Any  # a NumPy or a CuPy array


@cache
def gpu_available() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":  # a CPU worker
        return False
    try:
        import cupy

        return bool(cupy.cuda.is_available())
    except (ImportError, OSError, RuntimeError):  # the last two, on a node with no driver
        return False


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


def gpu_name() -> str:
    return str(array_library("gpu").cuda.runtime.getDeviceProperties(0)["name"].decode())


def prove_keras() -> str:
    """Convolve directly and through XLA, which needs a ptxas that suits it. Returns the device."""
    import keras

    def convolved(images: Array) -> Array:
        return keras.ops.tanh(keras.ops.conv(images, keras.ops.ones((3, 3, 1, 1))))

    if keras.backend.backend() == "jax":
        import jax

        compiled = jax.jit(convolved)
    else:
        import tensorflow as tf

        compiled = tf.function(convolved, jit_compile=True, autograph=False)
    plain, through_xla = (each(keras.ops.ones((2, 4, 4, 1))) for each in (convolved, compiled))
    if not keras.ops.all(keras.ops.isclose(plain, through_xla, rtol=1e-3)):
        raise InputError("XLA's result differs from the plain one.")
    return str(plain.device)


def prove_gpu() -> str:
    """Compute on the GPU with both CuPy and Keras, and return its name. Raises otherwise."""
    cupy = array_library("gpu")
    cupy.linalg.cholesky(cupy.eye(2) @ cupy.eye(2)).get()
    if "cpu" in prove_keras().lower():
        raise InputError("Keras finds no GPU. See `make gpu`.")
    return gpu_name()
