"""Finding the plant in any photograph: a backbone says roughly where, and colour says exactly.

The backbone gives each patch's share of plant. The plant's colours and the background's are then
those that explain these shares best, in this one image.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.special import expit, logit

from plantbench.data.preprocess import framed

SIDE = 224  # at which the backbone sees an image
PROBE_FILE = Path(__file__).with_name("plant_probe.json")
LONGEST = 384  # side at which colour is used
BINS, ROUNDS = (24, 24, 8), 5
# In log odds. Colour can't overrule a backbone that is sure, so a green label stays out.
MOST_ODDS, MOST_BY_COLOUR = 6, 4
BY_GREENNESS = 0.7  # for each standard deviation of the background's
THIN, EDGE_AT = 0.8, 0.45  # a share of plant in a patch; of a blade's greenness
LIKELY_LEAF, SURELY_LEAF = 0.55, 0.85  # shares of plant
BROAD = 0.14  # a leaf's mean width, as a share of the image's side


@cache
def _probe() -> np.ndarray:
    return np.array(json.loads(PROBE_FILE.read_text()), dtype=np.float32)


def patch_shares(tokens: np.ndarray) -> np.ndarray:
    """From DINOv2-small's (..., width)."""
    return expit(tokens @ _probe()[:-1] + _probe()[-1])


def _resized(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    height, width = shape[:2]
    image = Image.fromarray(values.astype(np.float32))
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))


def _chroma_and_light(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Green against red, yellow against blue, and brightness. A shadow changes only the last."""
    smooth = ndimage.gaussian_filter(rgb.astype(np.float32), (0.5, 0.5, 0))
    total = smooth.sum(axis=-1)
    red, green, blue = np.moveaxis(smooth, -1, 0) / (total + 40)
    return green - red, green + red - 2 * blue, np.sqrt(total)


def _binned(channels: tuple[np.ndarray, ...]) -> np.ndarray:
    bins = []
    for values, count in zip(channels, BINS, strict=True):
        low, high = np.quantile(values[::2, ::2], [0.002, 0.998])
        scaled = (values - low) / max(high - low, 0.1)
        bins.append(np.clip(scaled * count, 0, count - 1).astype(int))
    return np.ravel_multi_index(bins, BINS)


def _histogram(bins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    counts = np.bincount(bins.ravel(), weights.ravel(), np.prod(BINS)).reshape(BINS)
    smooth = ndimage.gaussian_filter(counts, 0.8).ravel() + 1e-3
    return smooth / smooth.sum()


def _greener(greenness: np.ndarray, plant: np.ndarray) -> np.ndarray:
    """Than the background, in log odds. It finds blades too thin for the backbone."""
    weights = (1 - plant) ** 4 + 1e-9
    usual = np.average(greenness, weights=weights)
    spread = np.sqrt(np.average((greenness - usual) ** 2, weights=weights))
    deviations = np.clip((greenness - usual) / max(spread, 0.01) - 1, -1.5, 3)
    return BY_GREENNESS * deviations * (1 - plant) ** 0.2


def _trimmed(plant: np.ndarray, greenness: np.ndarray, rough: np.ndarray) -> np.ndarray:
    """A thin blade's colour bleeds into the soil. Its edge is where that has about halved."""
    if plant.all():
        return plant
    above = greenness - np.median(greenness[~plant])
    peak = ndimage.maximum_filter(ndimage.gaussian_filter(above, 0.7), 7)
    is_rim = ndimage.binary_dilation(~plant, iterations=2) & (rough < THIN)
    return plant & ~(is_rim & (above < EDGE_AT * peak))


def _with_lesions(plant: np.ndarray, light: np.ndarray, rough: np.ndarray) -> np.ndarray:
    """Colour takes lesions for straw or skin. They are gaps where the backbone sees leaf."""
    outline = plant & ~ndimage.binary_erosion(plant, border_value=1)
    if 2 * plant.sum() / outline.sum() < BROAD * np.sqrt(plant.size):
        return plant  # a canopy of narrow blades, whose gaps are real
    gaps, count = ndimage.label(~plant)
    share, brightness = (ndimage.mean(x, gaps, np.arange(1, count + 1)) for x in (rough, light))
    is_lesion = (share > SURELY_LEAF) | (
        (share > LIKELY_LEAF) & (brightness > np.median(light[plant]))
    )
    return np.r_[True, is_lesion][gaps]


def refined(rgb: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(H, W): the plant, from an image and its patches' shares."""
    scale = min(1, LONGEST / max(rgb.shape))
    small = framed(rgb, [max(1, round(scale * side)) for side in rgb.shape[:2]])
    rough = _resized(shares, small.shape).clip(expit(-MOST_ODDS), expit(MOST_ODDS))
    green, yellow, light = channels = _chroma_and_light(small)
    greenness = 2.5 * green + yellow / 2
    bins, prior = _binned(channels), logit(rough) + _greener(greenness, rough)
    odds = prior
    for _ in range(ROUNDS):
        plant = expit(odds)
        by_colour = np.log(_histogram(bins, plant) / _histogram(bins, 1 - plant))
        odds = prior + by_colour.clip(-MOST_BY_COLOUR, MOST_BY_COLOUR)[bins]
    found = ndimage.gaussian_filter(odds, 0.7) > 0
    if found.any() and not found.all():
        found = _trimmed(_with_lesions(found, light, rough), greenness, rough)
    return _resized(found, rgb.shape) > 0.5
