"""The first paper's explanation of a decision: LRP-α1β0 through the whole network."""

import keras
import numpy as np

from plantbench.explain.attribution.attribute import attribute
from plantbench.models.vgg16_paper.algorithm.backbone import Backbone
from plantbench.models.vgg16_paper.algorithm.blocks import normalise, trunk


def relevance(
    backbone: Backbone, head: keras.Model, images: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """(N, H, W), for images in [0, 1]."""
    whole = keras.Sequential([keras.Input(images.shape[1:]), trunk(backbone), head])
    maps = attribute(whole, normalise(images), "lrp_alpha1_beta0", targets).sum(axis=-1)
    # A map has its logit's sign, and even the largest logit can be negative.
    return maps * np.where(maps.sum(axis=(1, 2), keepdims=True) < 0, -1, 1).astype(np.float32)
