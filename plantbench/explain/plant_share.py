"""How much of a saliency map lies on vegetation."""

import numpy as np
from scipy.ndimage import binary_dilation

from plantbench.data.masks import GREENNESS
from plantbench.data.preprocess import excess_green

MARGIN = 2  # pixels, since a network sees a leaf by its edge


def vegetation(rgb: np.ndarray) -> np.ndarray:
    """(H, W): the green pixels. It can't tell one plant from its neighbour."""
    return excess_green(rgb)[..., 0] > GREENNESS * np.maximum(rgb.sum(-1), 100)


def relevance_on_plant(saliency: np.ndarray, plant: np.ndarray) -> tuple[float, float]:
    """The share of positive relevance on or beside the plant, and the share that chance gives."""
    near, positive = binary_dilation(plant, iterations=MARGIN), np.maximum(saliency, 0)
    return (positive[near].sum() / positive.sum() if positive.any() else np.nan), near.mean()
