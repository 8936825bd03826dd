"""A user's trained .keras file."""

import keras
import numpy as np
from keras import layers

from plantbench.backends.conventions import Preprocessing
from plantbench.backends.weights import hash_of
from plantbench.errors import InputError
from plantbench.explain.attribution.attribute import logits


def load(
    input_shape: tuple[int, int, int], file: str, sha256: str, preprocessing: Preprocessing
) -> keras.Model:
    """From RGB in [0, 1]. The file's own may end in one unit."""
    if hash_of(file) != sha256:
        raise InputError(f"{file} has changed since the run began.")
    model = keras.models.load_model(file, compile=False)
    images = keras.Input(input_shape)
    factor, offset = (each.tolist() for each in preprocessing.affine())
    ordered = keras.ops.flip(images, -1) if preprocessing.bgr else images
    whole = keras.Model(images, model(layers.Rescaling(factor, offset)(ordered)))
    if whole.output.shape[1:] == (1,) and logits(whole, np.ones((2, *input_shape))).shape[1] == 1:
        return keras.Model(images, layers.Activation("sigmoid")(whole.output))  # it gave a logit
    return whole
