"""The paper's convolutional autoencoder, from trunk output back to the image."""

from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from plantbench.checkpoint import Checkpoint
from plantbench.models.networks.training import apply, initialised, shuffled_batches, train
from plantbench.models.networks.vgg import Backbone

UPSAMPLING_FILTERS = (512, 512, 256, 128, 64)
SMALLEST_CONVOLVED = 8  # a smaller image is quicker as a matrix product, which copies no kernel

# Along one axis: which of the five taps fall on each of three coarse pixels, for even and odd
# fine pixels. Then the same for both axes at once.
_AXIS = np.array([[(phase + np.arange(5)) // 2 == at for at in range(3)] for phase in range(2)])
_FOLD = np.einsum("pak,qbl->pqabkl", _AXIS, _AXIS).reshape(4, 9, 25).astype("float32")


class UpsampledConv(layers.Layer):
    """Nearest upsampling ×2, a 5×5 convolution and ReLU, for 9/25 of the work.

    It runs as a 3×3 convolution of the coarse image, with one set of channels for each of the
    four fine pixels. The weights are the 5×5 kernel's, so training is unchanged.
    """

    def __init__(self, filters: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filters = filters

    def build(self, shape: tuple) -> None:
        self.kernel = self.add_weight((5, 5, shape[-1], self.filters), "he_normal")
        self.bias = self.add_weight((self.filters,), "zeros")

    def call(self, x: Any) -> Any:
        _, height, width, depth = x.shape
        taps = ops.reshape(self.kernel, (25, -1))
        if width < SMALLEST_CONVOLVED:
            kernels = ops.reshape(ops.matmul(_FOLD.reshape(36, 25), taps), (4, 9 * depth, -1))
            padded = ops.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
            around = [padded[:, i : i + height, j : j + width] for i, j in np.ndindex(3, 3)]
            phases = ops.matmul(
                ops.reshape(ops.concatenate(around, -1), (1, -1, 9 * depth)), kernels
            )
            fine = ops.transpose(
                ops.reshape(phases, (2, 2, -1, width, self.filters)), (2, 0, 3, 1, 4)
            )
        else:
            kernel = ops.matmul(_FOLD.swapaxes(0, 1).reshape(36, 25), taps)
            kernel = ops.transpose(ops.reshape(kernel, (9, 4, depth, self.filters)), (0, 2, 1, 3))
            coarse = ops.conv(x, ops.reshape(kernel, (3, 3, depth, -1)), padding="same")
            fine = ops.transpose(
                ops.reshape(coarse, (-1, width, 2, 2 * self.filters)), (0, 2, 1, 3)
            )
        return ops.relu(ops.reshape(fine, (-1, 2 * height, 2 * width, self.filters)) + self.bias)


def build_encoder(backbone: Backbone, code_size: int) -> keras.Sequential:
    encoder = backbone.top()
    encoder.add(layers.Dense(code_size))
    return encoder


def build(backbone: Backbone, code_size: int, width: float, learning_rate: float) -> keras.Model:
    encoder = build_encoder(backbone, code_size)
    side, depth, he = backbone.size // 32, max(1, round(512 * width)), "he_normal"
    decoder = keras.Sequential(
        [
            keras.Input((code_size,)),
            layers.Dense(side * side * depth, activation="relu", kernel_initializer=he),
            layers.Reshape((side, side, depth)),
            layers.Conv2D(depth, 1, activation="relu", kernel_initializer=he),
        ]
    )
    # The momentum only sets how soon decoding catches up with training; 0.99 is slow to.
    decoder.add(layers.BatchNormalization(momentum=0.9))
    for filters in UPSAMPLING_FILTERS:
        decoder.add(UpsampledConv(max(4, round(filters * width))))
        decoder.add(layers.BatchNormalization(momentum=0.9))
    decoder.add(layers.Conv2D(3, 5, padding="same", activation="sigmoid", kernel_initializer=he))
    model = keras.Sequential([keras.Input(encoder.input_shape[1:]), encoder, decoder])
    model.compile(keras.optimizers.Adam(learning_rate), "binary_crossentropy", metrics=["mse"])
    return model


class Autoencoder:
    """Fitted to `images` in [0, 1] and the trunk's output for them, which is what it encodes."""

    def __init__(
        self,
        encoded: np.ndarray,
        images: np.ndarray,
        backbone: Backbone,
        code_size: int,
        decoder_width: float,
        learning_rate: float,
        epochs: int,
        batch_size: int,
        seed: int,
        checkpoint: Checkpoint,
    ) -> None:
        model = initialised(build, (backbone, code_size, decoder_width, learning_rate), seed)
        batches = partial(shuffled_batches, encoded, images, batch_size, seed)
        history = train(model, batches, epochs, checkpoint)
        self.encoder, self._decoder = model.layers
        self.mse = history[:, 1]
        self.embedding = self.transform(encoded)

    def transform(self, images: np.ndarray) -> np.ndarray:
        return apply(self.encoder, images).astype(np.float64)

    def decoded_variance(self, codes: np.ndarray) -> np.ndarray:
        return apply(self._decoder, codes.astype(np.float32)).var(0)
