"""Masks as people draw and save them, to levels: zero is background, and lesions lie above leaf."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from plantbench.data.images import decoded, opened, read_header, turned
from plantbench.errors import InputError

LEAF, LESION = 128, 255
FEW = 8  # colours; a mask with more has soft edges, or has been compressed
SAME_PAINT, ANOTHER_PAINT = 40, 80  # differences in a channel: within JPEG's noise, and beyond it
VOID = (224, 224, 192)  # Pascal VOC's outline around each object
CLEAR = -255  # in each channel: the colour of a transparent pixel
ADVICE = "Save it as a grey PNG, with 0 for background, 128 for leaf and 255 for lesions."


def read_mask(path: Path, photograph: Path) -> Image.Image:
    """In 8-bit grey, laid over the upright photograph."""
    header = read_header(photograph)

    def fits(mask: Image.Image, size: tuple[int, int]) -> bool:
        return abs(mask.width * size[1] - mask.height * size[0]) <= max(size)

    with opened(path) as image:
        lossy = image.format in ("JPEG", "MPO")
        image = decoded(image)
    try:
        mask = Image.fromarray(_levels(image, lossy).astype(np.uint8))
    except ValueError as doubt:
        raise InputError(f"The mask {path} is ambiguous: {doubt}. {ADVICE}") from None
    if not fits(mask, header.size) and fits(mask, header.stored_size):  # drawn before the turn
        mask = turned(mask, header.orientation)
    if not fits(mask, header.size):
        raise InputError(f"The mask {path} is {mask.size}, but its image is {header.size}.")
    return mask.resize(header.size, Image.Resampling.NEAREST)


def _levels(image: Image.Image, lossy: bool) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        values = np.maximum(np.asarray(image), 0)
        if values.max() > 255 or image.mode == "F":
            values = np.ceil(values / (values.max() or 1) * 255)
        image = Image.fromarray(values.astype(np.uint8))
    if image.mode in ("1", "L") and not image.has_transparency_data:
        return _grey(image.convert("L"), lossy)
    rgba = np.asarray(image.convert("RGBA"))
    colours, clear = rgba[..., :3].astype(np.int16), rgba[..., 3] < 128
    if not clear.any() and np.ptp(colours, axis=-1).max() <= 2 * lossy:
        return _grey(image.convert("L"), lossy)
    colours[clear] = CLEAR
    if image.mode == "P":
        return _numbered(np.array(image), colours)
    if (painted := _paints(colours, lossy)) is not None:
        return _coloured(*painted)
    if clear.any():  # a photograph that has been cut out
        return ~clear * 255
    raise ValueError("it isn't drawn in a few flat colours")


def _border(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def _grey(image: Image.Image, lossy: bool) -> np.ndarray:
    mask, count = np.asarray(image), np.count_nonzero(image.histogram())
    if count > (1 if lossy else FEW):
        painted = _paints(mask[..., None].astype(np.int16), lossy)
        if painted and len(painted[0]) <= 3:
            levels = painted[0][:, 0]
            mask = np.where(lossy & (levels < SAME_PAINT / 2), 0, levels)[painted[1]]
        if lossy and not (painted and 1 < len(painted[0]) <= 3):
            raise ValueError("JPEG has blurred its levels")
    if (_border(mask) == mask.max()).all() and mask.max() > 0 and (mask == 0).mean() > 0.02:
        raise ValueError("it seems to be black on the plant and white around it")
    return mask


def _paints(colours: np.ndarray, lossy: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """The colours that it was drawn in, and each pixel's nearest. None if there are many.

    A paint fills some area. Other colours come from soft edges and compression.
    """
    codes = (colours - CLEAR).astype(np.int32) @ 512 ** np.arange(colours.shape[-1])
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    found = colours.reshape(-1, colours.shape[-1])[first]
    if lossy or len(found) > FEW:
        spread = ndimage.morphological_gradient(colours, (3, 3, 1)).max(-1)
        flat = spread <= (SAME_PAINT / 2 if lossy else 0)
        _, first, counts = np.unique(codes[flat], return_index=True, return_counts=True)
        found = colours[flat][first]
        if flat.mean() < 0.25:
            return None
    paints, left = list[np.ndarray](), found[np.argsort(-counts, kind="stable")]
    while len(left) and len(paints) <= FEW:
        paints.append(left[0])
        left = left[np.abs(left - left[0]).max(1) > SAME_PAINT * lossy]
    known = np.array(paints)
    beyond = np.maximum(colours - known.max(0), known.min(0) - colours).max()
    if len(paints) > FEW or beyond > ANOTHER_PAINT:  # a paint that is only in specks
        return None
    distances = [np.abs(colours - paint).sum(-1, dtype=np.int16) for paint in paints]
    return known, np.argmin(distances, axis=0)


def _looks_like_leaf(part: np.ndarray, other: np.ndarray) -> bool:
    """Whether it is the larger of the two, and the one that meets more of the background."""
    rim = ndimage.binary_dilation(~(part | other), border_value=1)
    return bool(part.sum() > other.sum() and (part & rim).sum() > (other & rim).sum())


def _leaf_and_lesion(leaf: np.ndarray, lesion: np.ndarray) -> np.ndarray:
    if _looks_like_leaf(lesion, leaf):
        raise ValueError("its colours and its shapes disagree on which part is the lesion")
    return np.select([lesion, leaf], [LESION, LEAF])


def _numbered(numbers: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """A palette's numbers are the levels, unless an editor has dealt them out anew."""
    numbers[(numbers == 255) & (colours == VOID).all(-1)] = 0
    used, first, index = np.unique(numbers, return_index=True, return_inverse=True)
    paints, blank = colours.reshape(-1, 3)[first], (colours <= 0).all(-1)
    if (blank & (numbers > 0)).any() or (used[0] == 0 and 0 not in _border(numbers)):
        return _coloured(paints, index.reshape(numbers.shape))
    if len(levels := used[used > 0]) == 2:
        return _leaf_and_lesion(numbers == levels[0], numbers == levels[1])
    return numbers


def _coloured(paints: np.ndarray, paint_of: np.ndarray) -> np.ndarray:
    """The background is transparent, black, or white around the edge. The leaf is the greener."""
    outermost = np.arange(len(paints)) == np.bincount(_border(paint_of)).argmax()
    white, black = paints.min(1) > 255 - SAME_PAINT, paints.max(1) < SAME_PAINT
    choices = (paints[:, 0] == CLEAR, white & outermost, black)
    background = next((each for each in choices if each.any()), black)
    drawn = np.flatnonzero(~background)
    if len(drawn) > 2:
        raise ValueError(f"it has {len(drawn)} colours beside any black, white or clear background")
    if not background.any():
        raise ValueError("none of its colours is a black, white or clear background")
    if len(drawn) < 2:
        return np.isin(paint_of, drawn) * 255
    greenness = paints[drawn] @ np.array([-1, 2, -1])
    leaf, lesion = (paint_of == each for each in drawn[np.argsort(-greenness)])
    if np.ptp(greenness) < SAME_PAINT:  # then only the shapes can tell
        if _looks_like_leaf(lesion, leaf):
            leaf, lesion = lesion, leaf
        elif not _looks_like_leaf(leaf, lesion):
            raise ValueError("neither its colours nor its shapes tell which part is the lesion")
    return _leaf_and_lesion(leaf, lesion)
