"""How good a saliency map is, without a pathologist. Maps here are (H, W) and never negative."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

# Their sign says which way a pixel would have to change, and not whether it speaks for the class.
UNSIGNED = ("gradient", "smoothgrad", "guided_backprop")
DELETED = (0.02, 0.05, 0.1, 0.2)  # shares of the image
BLOCKS = 32  # along a side. Deleting single pixels would measure a taste for noise instead


def saliency(signed: np.ndarray, method: str) -> np.ndarray:
    """From a map that is summed over its channels."""
    return np.abs(signed) if method in UNSIGNED else np.maximum(signed, 0)


def edges(rgb: np.ndarray) -> np.ndarray:
    """A map that knows nothing of the model, as a yardstick."""
    slopes = ndimage.gaussian_gradient_magnitude(rgb.astype(np.float32), 1, axes=(0, 1))
    return slopes.sum(-1)


def share_inside(heat: np.ndarray, region: np.ndarray) -> float:
    """An empty map counts as an even one. Chance is `region.mean()`."""
    return float(heat[region].sum() / heat.sum() if heat.any() else region.mean())


def points_inside(heat: np.ndarray, region: np.ndarray) -> float:
    """The pointing game: whether the highest pixel is in the region. Chance is the same."""
    return float(region[heat == heat.max()].mean())


def _blocks(shape: tuple[int, ...]) -> np.ndarray:
    """Each pixel's block."""
    side = max(1, round(np.sqrt(shape[0] * shape[1]) / BLOCKS))
    rows, columns = np.indices(shape[:2]) // side
    return rows * (columns.max() + 1) + columns


def coarse(heat: np.ndarray) -> np.ndarray:
    blocks = _blocks(heat.shape).ravel()
    return np.bincount(blocks, heat.ravel()) / np.bincount(blocks)


def deleted(
    rgb: np.ndarray, plant: np.ndarray, heat: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """The image as its hottest blocks take the median colour of the leaf or of the background."""
    plain, values = rgb.copy(), coarse(heat)
    for region in (region for region in (plant, ~plant) if region.any()):
        plain[region] = np.median(rgb[region], axis=0)
    place = np.argsort(np.lexsort((rng.random(len(values)), -values)))[_blocks(heat.shape)]
    for share in DELETED:
        yield np.where((place < share * len(values))[..., None], plain, rgb)


def rank_correlations(heats: np.ndarray) -> np.ndarray:
    """Between each pair of maps, by block. An even map agrees with none."""
    from scipy.stats import rankdata  # slow to import

    ranks = rankdata([coarse(heat) for heat in heats], axis=1)
    ranks -= ranks.mean(1, keepdims=True)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-12)
    return ranks @ ranks.T


def varied_first(ranked: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Images in the order: the first of each class, then the second of each, and so on."""
    rank_in_class = [np.sum(label[ranked[:place]] == label[i]) for place, i in enumerate(ranked)]
    return ranked[np.argsort(rank_in_class, kind="stable")]
