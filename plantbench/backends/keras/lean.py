"""Layers that give what Keras's own give, from the same weights, with less work or memory.

Attribution takes one that `stands_for` a stock layer to be that layer.
"""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

MOST_PIXELS = 16  # of an image that is quicker as matrix products, which copy no kernel
LEAST_RECOMPUTED = 256  # pixels


def _taps(side: int, size: int, scale: int) -> np.ndarray:
    """(fine pixel, tap, coarse pixel) along one axis: 1 where the tap falls on that pixel."""
    reached = (np.arange(scale * side)[:, None] + np.arange(size) - size // 2) // scale
    return (reached[..., None] == np.arange(side)).astype("float32")


def _by_products(x: Any, kernel: Any, scale: int) -> Any:
    """Upsampling by `scale`, then convolution: each pixel times each tap, added where it falls."""
    (_, height, width, depth), (size, _, _, filters) = x.shape, kernel.shape
    falls = np.einsum("yai,xbj->yxabij", _taps(height, size, scale), _taps(width, size, scale))
    pixels = ops.reshape(ops.transpose(x, (1, 2, 0, 3)), (1, -1, depth))
    products = ops.matmul(pixels, ops.reshape(kernel, (size**2, depth, filters)))
    terms = size**2 * height * width
    sums = ops.matmul(falls.reshape(-1, terms), ops.reshape(products, (terms, -1)))
    return ops.transpose(ops.reshape(sums, (*falls.shape[:2], -1, filters)), (2, 0, 1, 3))


def _is_small(x: Any) -> bool:
    return x.shape[1] * x.shape[2] <= MOST_PIXELS


class OnePassNorm(layers.BatchNormalization):
    """Of images. It takes the variance as Keras does on JAX: the mean square less the squared mean.

    With two passes, TensorFlow holds a third copy of every activation during a training step.
    """

    stands_for = layers.BatchNormalization

    def call(self, x: Any, training: bool | None = None) -> Any:
        if not (training and self.trainable):
            return super().call(x)
        factor, offset = self.learn(x)
        return x * factor + offset

    def learn(self, x: Any) -> tuple[Any, Any]:
        """The factor and offset for this batch, which also moves the running statistics."""
        mean = ops.mean(x, (0, 1, 2))
        variance = ops.relu(ops.mean(ops.square(x), (0, 1, 2)) - ops.square(mean))
        for moving, now in [(self.moving_mean, mean), (self.moving_variance, variance)]:
            moving.assign(moving * self.momentum + now * (1 - self.momentum))
        factor = self.gamma * ops.rsqrt(variance + self.epsilon)
        return factor, self.beta - mean * factor


class Recomputed(keras.Sequential):
    """Of a `OnePassNorm`, a ReLU and a convolution with no bias.

    A training step keeps only a large input, and finds what the convolution saw again for the
    gradient. That saves a third of a DenseNet's activations.
    """

    stands_for = keras.Sequential

    def call(self, x: Any, training: bool | None = None) -> Any:
        norm, _, conv = self.layers
        if not (training and self.trainable) or x.shape[1] * x.shape[2] < LEAST_RECOMPUTED:
            return super().call(x, training=training)

        def rest(x: Any, factor: Any, offset: Any, kernel: Any) -> Any:
            return conv.convolution_op(ops.relu(x * factor + offset), kernel)

        return keras.remat(rest)(x, *norm.learn(x), ops.copy(conv.kernel))


class SmallConv(layers.Conv2D):
    """With "same" padding, a square kernel of odd size, and no stride."""

    stands_for = layers.Conv2D

    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        if _is_small(inputs):
            return _by_products(inputs, kernel, 1)
        return super().convolution_op(inputs, kernel)


class UpsampledConv(layers.Layer):
    """Nearest upsampling ×2, a 5×5 convolution and ReLU, for at most 9/25 of the work.

    A large image takes a 3×3 convolution, with one set of channels for each of four fine pixels.
    """

    def __init__(self, filters: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filters = filters

    def build(self, shape: tuple) -> None:
        self.kernel = self.add_weight((5, 5, shape[-1], self.filters), "he_normal")
        self.bias = self.add_weight((self.filters,), "zeros")

    def call(self, x: Any) -> Any:
        fine = _by_products(x, self.kernel, 2) if _is_small(x) else self._by_phases(x)
        return ops.relu(fine + self.bias)

    def _by_phases(self, x: Any) -> Any:
        _, height, width, depth = x.shape
        middle = _taps(3, 5, 2)[2:4]  # the two fine pixels of the middle one of three
        fold = np.einsum("pka,qlb->abpqkl", middle, middle).reshape(36, 25)
        kernel = ops.matmul(fold, ops.reshape(self.kernel, (25, -1)))
        kernel = ops.transpose(ops.reshape(kernel, (9, 4, depth, self.filters)), (0, 2, 1, 3))
        coarse = ops.conv(x, ops.reshape(kernel, (3, 3, depth, -1)), padding="same")
        fine = ops.transpose(ops.reshape(coarse, (-1, width, 2, 2 * self.filters)), (0, 2, 1, 3))
        return ops.reshape(fine, (-1, 2 * height, 2 * width, self.filters))
