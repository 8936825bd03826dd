"""A user's trained .keras file, as a factory."""

import hashlib
from pathlib import Path

import keras
import numpy as np
from keras import layers

from plantbench.errors import InputError


def load(
    input_shape: tuple[int, int, int], n_classes: int, file: str, sha256: str, white: float
) -> keras.Model:
    """From RGB in [0, 1]. The file's own takes 0 to `white`, and may end in one sigmoid unit."""
    if hashlib.sha256(Path(file).read_bytes()).hexdigest() != sha256:
        raise InputError(f"{file} has changed since the run began.")
    model = keras.models.load_model(file, compile=False)
    images = keras.Input(input_shape)
    x, last = layers.Rescaling(white)(images), model.layers[-1]
    if isinstance(last, layers.Dense) and last.units == 1:
        both = layers.Dense(2, "softmax")
        before = keras.Model(model.inputs[0], last.input)
        x = both(before(x))
        kernel, *bias = (np.concatenate([-w / 2, w / 2], -1) for w in last.get_weights())
        both.set_weights([kernel, *(bias or [np.zeros(2)])])
    else:
        x = model(x)
    return keras.Model(images, x)
