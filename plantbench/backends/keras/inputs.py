"""What pretrained networks expect of an image."""

import keras

from plantbench.backends.weights import DEVIATION, MEAN


def normalised(images: keras.KerasTensor) -> keras.KerasTensor:
    """From [0, 1]."""
    scale = 1 / DEVIATION
    return keras.layers.Rescaling(scale.tolist(), (-MEAN * scale).tolist())(images)
