"""Two models to change into your own. Both get RGB images in [0, 1]."""

import keras
from keras import layers


def classifier(input_shape: tuple[int, int, int], n_classes: int) -> keras.Model:
    """plantbench compiles and trains it. Layers that you freeze stay frozen."""
    model = keras.Sequential([keras.Input(input_shape), layers.Rescaling(2, -1)])
    for filters in (16, 32, 64):
        model.add(layers.Conv2D(filters, 3, strides=2, padding="same", activation="relu"))
    model.add(layers.GlobalAveragePooling2D())
    model.add(layers.Dense(n_classes))
    return model


def extractor(input_shape: tuple[int, int, int]) -> keras.Model:
    """Needs kind = "extractor" in the job. A linear classifier is fitted to its features."""
    height, width, _ = input_shape
    pool = layers.AveragePooling2D((height // 4, width // 4))
    return keras.Sequential([keras.Input(input_shape), pool, layers.Flatten()])
