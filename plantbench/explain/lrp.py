"""Layer-wise relevance propagation with α = 1 and β = 0, through a chain of Keras layers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from plantbench.errors import InputError

Tensor = Any
BATCH = 16


def _vjp(function: Callable[[Tensor], Tensor], x: Tensor) -> tuple[Tensor, Callable]:
    """`function(x)`, and its transposed Jacobian as a function. Keras has no operation for it."""
    if keras.backend.backend() == "jax":
        import jax

        y, pull_back = jax.vjp(function, x)
        return y, lambda weights: pull_back(weights)[0]
    import tensorflow as tf

    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return y, lambda weights: tape.gradient(y, x, weights)


def _excitatory(layer: layers.Layer, x: Tensor, relevance: Tensor) -> Tensor:
    """Shared among the inputs that push a unit up. The bias takes its share too."""

    def linear(kernel: Tensor, inputs: Tensor) -> Tensor:
        if isinstance(layer, layers.Dense):
            return ops.matmul(inputs, kernel)
        return ops.conv(inputs, kernel, layer.strides, layer.padding, None, layer.dilation_rate)

    parts = [(ops.relu(x), ops.relu(layer.kernel))]
    if ops.min(x) < 0:  # after a ReLU there is no such part
        parts.append((-ops.relu(-x), -ops.relu(-layer.kernel)))
    passes = [_vjp(partial(linear, kernel), part) for part, kernel in parts]
    total = sum(pushed for pushed, _ in passes) + (layer.bias if layer.use_bias else 0)
    share = ops.divide_no_nan(relevance, total)
    return sum(part * back(share) for (part, _), (_, back) in zip(parts, passes, strict=True))


def _along_gradient(layer: layers.Layer, x: Tensor, relevance: Tensor) -> Tensor:
    return _vjp(layer, x)[1](relevance)


RULES = {
    layers.Conv2D: _excitatory,
    layers.Dense: _excitatory,
    layers.MaxPooling2D: _along_gradient,
    layers.Flatten: _along_gradient,
    layers.Dropout: _along_gradient,
}


def lrp_alpha1_beta0(chain: Sequence[layers.Layer], images: np.ndarray) -> np.ndarray:
    """The largest logit of each image, spread over its pixels. Shaped like `images`."""
    for layer in chain:
        if type(layer) not in RULES:
            raise InputError(f"LRP has no rule for {layer.name!r}, a {type(layer).__name__}.")
    maps = []
    for start in range(0, len(images), BATCH):
        activations = [ops.convert_to_tensor(images[start : start + BATCH], "float32")]
        for layer in chain:
            activations.append(layer(activations[-1]))
        logits = activations.pop()
        relevance = logits * ops.one_hot(ops.argmax(logits, -1), logits.shape[-1])
        for layer in reversed(chain):
            relevance = RULES[type(layer)](layer, activations.pop(), relevance)
        maps.append(ops.convert_to_numpy(relevance))
    return np.concatenate(maps)
