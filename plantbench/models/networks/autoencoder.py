"""The paper's convolutional autoencoder, from trunk output back to the image."""

from functools import partial

import keras
import numpy as np
from keras import layers

from plantbench.checkpoint import Checkpoint
from plantbench.models.networks.lean import UpsampledConv
from plantbench.models.networks.training import apply, initialised, shuffled_batches, train
from plantbench.models.networks.vgg import Backbone

UPSAMPLING_FILTERS = (512, 512, 256, 128, 64)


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
