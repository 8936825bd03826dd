"""Where the plant is: from a mask, or found by its colour."""

import numpy as np
from PIL import Image
from scipy import ndimage

from plantbench.data.preprocess import excess_green, framed

WORKING_SIDE = 128
LEAST_PLANT, LEAST_BACKGROUND = 0.003, 0.1  # of an image
GREENNESS = 0.12  # excess green as a share of R + G + B
LEAST_CONTRAST = 0.04  # in chroma, between plant and background


def lesions(mask: np.ndarray) -> np.ndarray:
    """The higher level of a mask that has just two above zero. The lower is the leaf."""
    levels = np.unique(mask[mask > 0])
    return mask == levels[1] if len(levels) == 2 else np.zeros(mask.shape, dtype=bool)


def _otsu(values: np.ndarray) -> float:
    ordered = np.sort(values, axis=None)
    below = np.arange(1, len(ordered))
    lead = np.cumsum(ordered - ordered.mean())[:-1]
    return float(ordered[np.argmax(lead**2 / (below * below[::-1]))])


def segment(rgb: np.ndarray) -> np.ndarray:
    """(H, W): the pixels whose colour is unlike the border's, and that hang together with green.

    Chroma ignores brightness, so shadows stay in the background. A leaf with no green left is the
    largest patch.
    """
    small = Image.fromarray(rgb)
    small.thumbnail((WORKING_SIDE, WORKING_SIDE), Image.Resampling.BILINEAR)
    smooth = ndimage.gaussian_filter(np.asarray(small, dtype=np.float32), (0.6, 0.6, 0))
    r, g, b = np.moveaxis(smooth / np.maximum(smooth.sum(-1, keepdims=True), 100), -1, 0)
    greenness, chroma = 2 * g - r - b, np.stack([g - r, (g + r) / 2 - b], -1)

    border = np.ones(g.shape, dtype=bool)
    border[2:-2, 2:-2] = False
    border &= greenness <= np.quantile(greenness[border], 0.6)  # leaves may reach the edge
    contrast = np.linalg.norm(chroma - np.median(chroma[border], axis=0), axis=-1)
    spread = np.quantile(contrast[border], 0.9)
    plant = contrast > max(LEAST_CONTRAST, min(3 * spread, _otsu(contrast)), _otsu(contrast) / 2)
    # On soil or wood, a pixel can also be unlike the border by being less green.
    plant &= (greenness > np.median(greenness[border])) | (
        chroma[..., 1] > 2 * spread + np.median(chroma[border][:, 1])
    )

    patches, count = ndimage.label(plant)
    if count:
        sizes = np.bincount(patches.ravel())[1:]
        green = ndimage.mean(greenness, patches, np.arange(1, count + 1)) > GREENNESS / 2
        kept = (green & (sizes > sizes.max() / 30)) | (sizes == sizes.max())
        plant = np.r_[False, kept][patches]
    holes, _ = ndimage.label(ndimage.binary_fill_holes(plant) & ~plant)
    plant |= (np.bincount(holes.ravel()) < plant.sum() / 10)[holes] & (holes > 0)  # pale lesions
    full = Image.fromarray(plant * np.uint8(255)).resize(
        rgb.shape[1::-1], Image.Resampling.BILINEAR
    )
    return np.asarray(full) > 127


def telling(plant: np.ndarray) -> np.ndarray | None:
    """The mask, or None if it leaves too little plant or too little background to go by."""
    rim = np.concatenate([plant[0], plant[-1], plant[:, 0], plant[:, -1]])
    is_inside_a_leaf = rim.mean() > 1 - LEAST_BACKGROUND  # any gaps are then lesions or holes
    if is_inside_a_leaf or not LEAST_PLANT <= plant.mean() <= 1 - LEAST_BACKGROUND:
        return None
    return plant


def vegetation(rgb: np.ndarray) -> np.ndarray:
    """(H, W): the green pixels. It can't tell one plant from its neighbour."""
    return excess_green(rgb)[..., 0] > GREENNESS * np.maximum(rgb.sum(-1), 100)


def plant_in(rgb: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    return segment(rgb) if mask is None else framed(mask, rgb.shape[:2]) > 0


def widened(plant: np.ndarray, share: float = 0) -> np.ndarray:
    """By a share of the image's side, and at least two pixels."""
    margin = max(2, share * np.sqrt(plant.size))
    return ndimage.distance_transform_edt(~plant) <= margin if plant.any() else plant


def overlap(a: np.ndarray, b: np.ndarray) -> float:
    """Intersection over union."""
    return float((a & b).sum() / max(1, (a | b).sum()))


def share_in_squares(mask: np.ndarray, side: int) -> np.ndarray:
    """How much of each square that fits in the image is covered, by its top left corner."""
    fitting = tuple(slice(side // 2, length - (side - 1) // 2) for length in mask.shape)
    return ndimage.uniform_filter(mask.astype(np.float32), side)[fitting]


def any_square(corners: np.ndarray, side: int, rng: np.random.Generator) -> tuple[slice, slice]:
    """One of those whose top left corner is in the mask `corners`."""
    top, left = np.unravel_index(rng.choice(np.flatnonzero(corners)), corners.shape)
    return np.s_[top : top + side, left : left + side]
