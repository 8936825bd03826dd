"""Shortcuts to plant in an image: beside the plant, or in how all of it was taken."""

import numpy as np

from plantbench.data import acquisition
from plantbench.data.backgrounds import MARGIN
from plantbench.data.masks import any_square, share_in_squares, widened

TAG_SIDE = 0.16
TAGS = {"tag": (30, 60, 220), "yellow_tag": (235, 210, 40), "green_tag": (40, 190, 70)}
TINT = (18, -6, -18)
CUES = ("blur", "noise", "darker", "warmer")
WORDS = {
    "tag": "a blue tag",
    "yellow_tag": "a yellow tag",
    "green_tag": "a green tag",
    "tint": "a tint of the background",
    "blur": "blur",
    "noise": "noise",
    "darker": "a darker exposure",
    "warmer": "a warmer white balance",
}
BLUR, NOISE = 0.006, 10  # of the side; levels of 255
GAINS = {"darker": (0.65, 0.65, 0.65), "warmer": (1.15, 1, 0.8)}


def region(kind: str, plant: np.ndarray, seed: int) -> np.ndarray:
    """A "tint" covers all the background. A tag lies where it hides the least of the plant."""
    if kind == "tint":
        return ~plant
    side = max(2, round(TAG_SIDE * min(plant.shape)))
    hidden = share_in_squares(widened(plant, MARGIN), side)
    square = any_square(hidden <= hidden.min() + 1e-4, side, np.random.default_rng(seed))
    covered = np.zeros_like(plant)
    covered[square] = True
    return covered & ~plant


def painted(rgb: np.ndarray, kind: str, where: np.ndarray) -> np.ndarray:
    marked = np.clip(rgb + np.array(TINT), 0, 255) if kind == "tint" else np.array(TAGS[kind])
    return np.where(where[..., None], marked, rgb).astype(np.uint8)


def with_cue(rgb: np.ndarray, kind: str, seed: int) -> np.ndarray:
    if kind == "blur":
        return acquisition.sharpened(rgb, -max(0.8, BLUR * np.sqrt(rgb[..., 0].size)))
    if kind == "noise":
        return acquisition.with_noise(rgb, 0, NOISE, np.random.default_rng(seed))
    return acquisition.with_light(rgb, np.zeros(3), np.log(GAINS[kind]))
