"""VGG16 in two parts: the trunk (blocks 1 to 4), which stays frozen, and block 5, which trains.

The trunk's output for an image never changes, so it is computed once and shared by all folds.
"""

from functools import lru_cache

import keras
import numpy as np
from keras import layers

from plantbench.backends import weights
from plantbench.backends.keras.lean import SmallConv
from plantbench.backends.keras.training import apply
from plantbench.models.vgg16_paper.algorithm.backbone import Backbone

BLOCKS = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))
CONVOLUTIONS = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)  # their places in timm's `features`
FROZEN_BLOCKS = 4


def blocks(backbone: Backbone, first: int, last: int) -> keras.Sequential:
    """Blocks `first` to `last`, counted from 1, with their starting weights."""
    side = backbone.size // 2 ** (first - 1)
    depth = 3 if first == 1 else backbone.channels(BLOCKS[first - 2][-1])
    model = keras.Sequential([keras.Input((side, side, depth))])
    convolutions: list[layers.Conv2D] = []
    skipped = sum(map(len, BLOCKS[: first - 1]))
    for block in BLOCKS[first - 1 : last]:
        for full in block:
            start = keras.initializers.HeNormal(seed=skipped + len(convolutions))
            options = {"padding": "same", "activation": "relu", "kernel_initializer": start}
            convolutions.append(SmallConv(backbone.channels(full), 3, **options))
            model.add(convolutions[-1])
        model.add(layers.MaxPooling2D())
    if backbone.weights.source != "random":
        for layer, pair in zip(convolutions, _pretrained(backbone)[skipped:], strict=False):
            layer.set_weights(pair)
    return model


def top(backbone: Backbone) -> keras.Sequential:
    """Block 5, flattened, for a head to be added to."""
    model = blocks(backbone, FROZEN_BLOCKS + 1, len(BLOCKS))
    model.add(layers.Flatten())
    return model


@lru_cache(maxsize=1)
def _pretrained(backbone: Backbone) -> list[list[np.ndarray]]:
    names = [[f"features.{place}.{part}" for part in ("weight", "bias")] for place in CONVOLUTIONS]
    return [weights.read("vgg16", backbone.weights.source, pair) for pair in names]


@lru_cache(maxsize=1)
def trunk(backbone: Backbone) -> keras.Sequential:
    return blocks(backbone, 1, FROZEN_BLOCKS)


def normalise(images: np.ndarray) -> np.ndarray:
    """From [0, 1] to what the ImageNet weights expect."""
    return (images - weights.MEAN) / weights.DEVIATION


def trunk_output(backbone: Backbone, images: np.ndarray) -> np.ndarray:
    return apply(trunk(backbone), normalise(images))
