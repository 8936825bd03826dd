"""The paper's convolutional autoencoder, from trunk output back to the image."""

import keras
import numpy as np
from keras import layers

from plantbench.backends.keras.lean import UpsampledConv
from plantbench.backends.keras.training import apply
from plantbench.models.vgg16_paper.algorithm.backbone import Backbone
from plantbench.models.vgg16_paper.algorithm.blocks import top

UPSAMPLING_FILTERS = (512, 512, 256, 128, 64)


def build_encoder(backbone: Backbone, code_size: int) -> keras.Sequential:
    encoder = top(backbone)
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


def codes(encoder: keras.Model, encoded: np.ndarray) -> np.ndarray:
    return apply(encoder, encoded).astype(np.float64)


def decoded_variance(decoder: keras.Model, codes: np.ndarray) -> np.ndarray:
    return apply(decoder, codes.astype(np.float32)).var(axis=0)
