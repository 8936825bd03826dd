"""A user's factories, as they were when the stored runs were made. Their hash is in those runs."""

import keras
import numpy as np


def network(input_shape, n_classes):
    layers = [keras.layers.Conv2D(4, 3, 2, activation="relu"), keras.layers.GlobalMaxPooling2D()]
    return keras.Sequential([keras.Input(input_shape), *layers, keras.layers.Dense(n_classes)])


def colours(input_shape):
    return lambda images: np.hstack([images.mean((1, 2)), images.std((1, 2))])
