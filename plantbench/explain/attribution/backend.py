"""What Keras has no operation for, in TensorFlow and in JAX."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import keras
import numpy as np
from llvmlite.binding import get_host_cpu_features
from xxhash import xxh3_64_intdigest

Tensor = Any
ON_JAX = keras.backend.backend() == "jax"
# Without AVX-512, TensorFlow's oneDNN convolves a batch of one hundreds of times slower.
ONE_IS_SLOW = (
    not ON_JAX
    and os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1"
    and not get_host_cpu_features().get("avx512f")
)


def never_alone(function: Callable[..., Tensor], *batches: Tensor) -> Tensor:
    """`function(*batches)`, where a single image may go with a copy of itself."""
    if ONE_IS_SLOW and batches[0].shape[0] == 1:
        return function(*(keras.ops.repeat(each, 2, 0) for each in batches))[:1]
    return function(*batches)


def is_float(x: Tensor) -> bool:
    return "float" in keras.backend.standardize_dtype(x.dtype)


def in_float32(x: Tensor) -> Tensor:
    """Anything but numbers stays as it is."""
    return keras.ops.cast(x, "float32") if is_float(x) else x


def vjp(function: Callable[..., Tensor], *inputs: Tensor) -> tuple[Tensor, Callable]:
    """`function(*inputs)`, and its transposed Jacobian."""
    if ON_JAX:
        import jax

        return jax.vjp(function, *inputs)
    import tensorflow as tf

    # Copies, or an input that is given twice would get both gradients, twice.
    watched = [tf.identity(each) for each in inputs]
    with tf.GradientTape() as tape:
        tape.watch(watched)
        output = function(*watched)
    return output, lambda weights: tape.gradient(output, watched, weights, "zero")


def compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """As one graph, which takes seconds to make."""
    if ON_JAX:
        import jax

        return jax.jit(function)
    import tensorflow as tf

    @cache
    def graph(*specs: Any) -> Callable[..., Tensor]:
        return tf.function(function, autograph=False).get_concrete_function(*specs)

    def call(*inputs: Tensor) -> Tensor:
        any_batch = (tf.TensorSpec((None, *x.shape[1:]), x.dtype) for x in inputs)
        return never_alone(graph(*any_batch), *map(tf.convert_to_tensor, inputs))

    return call


@contextmanager
def full_precision() -> Iterator[None]:
    """A GPU otherwise multiplies with ten bits, and the rules divide by sums that nearly cancel."""
    if ON_JAX:
        import jax

        with jax.default_matmul_precision("highest"):
            yield
        return
    import tensorflow as tf

    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


def checksums(model: keras.Model) -> tuple[int, ...]:
    """Of its weights. Reading them one by one would take as long as a small map does."""
    values = [each.value for each in model.weights]
    if values and not ON_JAX:
        import tensorflow as tf

        values = tf.identity_n(values)
    return tuple(
        xxh3_64_intdigest(np.asarray(each).reshape(-1).view(np.uint8).data) for each in values
    )
