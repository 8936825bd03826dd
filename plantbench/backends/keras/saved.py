"""A user's trained .keras file."""

import hashlib
from pathlib import Path

import keras
import numpy as np
from keras import layers

from plantbench.errors import InputError
from plantbench.explain.attribution.attribute import logits


def load(input_shape: tuple[int, int, int], file: str, sha256: str, white: float) -> keras.Model:
    """From RGB in [0, 1]. The file's own takes 0 to `white`, and may end in one unit."""
    if hashlib.sha256(Path(file).read_bytes()).hexdigest() != sha256:
        raise InputError(f"{file} has changed since the run began.")
    model = keras.models.load_model(file, compile=False)
    images = keras.Input(input_shape)
    whole = keras.Model(images, model(layers.Rescaling(white)(images)))
    if whole.output.shape[1:] == (1,) and logits(whole, np.ones((2, *input_shape))).shape[1] == 1:
        return keras.Model(images, layers.Activation("sigmoid")(whole.output))  # it gave a logit
    return whole
