"""Factories like a user's."""

import keras
import numpy as np
from keras import layers


def _convolutions(width=8):
    return [layers.Conv2D(width, 3, strides=2, padding="same", activation="relu") for _ in range(2)]


def classifier(input_shape, n_classes):
    start = [keras.Input(input_shape), layers.Rescaling(2, -1)]
    return keras.Sequential(
        [*start, *_convolutions(16), layers.GlobalMaxPooling2D(), layers.Dense(n_classes)]
    )


def partly_frozen(input_shape, n_classes, first=()):
    base = keras.Sequential([keras.Input(input_shape), *first, *_convolutions()])
    base.trainable, images = False, keras.Input(input_shape)
    return keras.Model(images, layers.Dense(n_classes, "softmax")(layers.Flatten()(base(images))))


def augmenting(input_shape, n_classes):
    return partly_frozen(input_shape, n_classes, [layers.RandomFlip()])


def extremes(input_shape):
    return lambda images: np.hstack([images.min((1, 2)), images.mean((1, 2)), images.std((1, 2))])


def with_a_lambda(input_shape, n_classes):
    import keras

    doubled = keras.layers.Lambda(lambda x: 2 * x)
    rest = [keras.layers.Conv2D(4, 3), keras.layers.Flatten(), keras.layers.Dense(n_classes)]
    return keras.Sequential([keras.Input(input_shape), doubled, *rest])
