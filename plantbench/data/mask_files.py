"""Masks as people draw and save them, to levels: zero is background, and lesions lie above leaf."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from plantbench.data.images import decoded_exactly, opened, read_header, read_image, turned
from plantbench.data.paints import CLEAR, SAME_PAINT, is_speckled, painted, thinned
from plantbench.errors import InputError

LEAF, LESION = 128, 255
VOID = (224, 224, 192)  # Pascal VOC's outline around each object
GREENER = 0.02  # excess green, as a share of R + G + B
ADVICE = "Save it as a grey PNG, with 0 for background, 128 for leaf and 255 for lesions."


class _Doubt(Exception):
    pass


def read_mask(path: Path, photograph: Path, depth: int | None = None) -> Image.Image:
    """In 8-bit grey, laid over the upright photograph. `depth` is that photograph's."""
    header = read_header(photograph)

    def fits(mask: Image.Image, size: tuple[int, int]) -> bool:
        return abs(mask.width * size[1] - mask.height * size[0]) <= max(size)

    with opened(path) as image:
        lossy = image.format in ("JPEG", "MPO", "HEIF", "AVIF")
        lossy |= image.format == "WEBP" and b"VP8L" not in path.read_bytes()
        image = decoded_exactly(image)
    if not fits(image, header.size) and fits(image, header.stored_size):  # drawn before the turn
        image = turned(image, header.orientation)
    if not fits(image, header.size):
        raise InputError(f"The mask {path} is {image.size}, but its image is {header.size}.")
    try:
        mask = _levels(image, lossy)
        _check_against_photograph(thinned(mask), photograph, depth)
    except _Doubt as doubt:
        raise InputError(f"The mask {path} is ambiguous: {doubt}. {ADVICE}") from None
    return Image.fromarray(mask).resize(header.size, Image.Resampling.NEAREST)


def _levels(image: Image.Image, lossy: bool) -> np.ndarray:
    if image.mode in ("I", "F"):
        values = np.maximum(np.asarray(image), 0)
        if values.max() > 255 or image.mode == "F":
            values = np.ceil(values / np.float32(values.max() or 1) * 255)
        image = Image.fromarray(values.astype(np.uint8))
    if image.mode in ("RGBA", "LA") and _is_only_in_alpha(image):
        image = image.getchannel("A")
    found = painted(image, lossy)
    if not (found or lossy) and (again := painted(image, lossy=True)) and len(again[0]) > 1:
        found, lossy = again, True  # it has been a JPEG
    if not found:
        if image.mode == "L" and not lossy:
            return np.asarray(image)
        if "A" in image.mode and not (alpha := np.asarray(image.getchannel("A"))).all():
            return (alpha > 127) * np.uint8(255)  # a photograph that has been cut out
        raise _Doubt("it isn't drawn in a few flat colours")
    paints, paint_of = found
    if lossy and len(paints) == 1 and np.ptp(np.asarray(image.convert("L"))):
        raise _Doubt("JPEG has blurred its levels")
    some = thinned(paint_of)
    used = np.flatnonzero(np.bincount(paint_of.ravel(), minlength=len(paints)))
    if image.mode == "P" and is_speckled(some):
        raise _Doubt("its colours are dithered")
    is_grey = np.ptp(paints[used], axis=1).max() <= SAME_PAINT / 2 * lossy
    is_numbers = paints[used].max() < SAME_PAINT and paints[used].any(0).sum() == 1
    if paints[used].min() > CLEAR and (is_grey or is_numbers):
        levels = paints.max(1)
        levels[levels < SAME_PAINT / 2 * lossy] = 0
    elif image.mode == "P":
        levels = _numbered(paints, used, some)
    else:
        levels = _coloured(paints, used, some)
    return levels.astype(np.uint8)[paint_of]


def _is_only_in_alpha(image: Image.Image) -> bool:
    pixels = thinned(np.asarray(image))
    seen = pixels[pixels[..., -1] > 0, :-1]
    return bool(len(seen) < pixels[..., -1].size and (seen == seen[:1]).all())


def _border(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def _looks_like_leaf(part: np.ndarray, other: np.ndarray) -> bool:
    """Whether it is the larger of the two, and the one that meets more of the background."""
    rim = ndimage.binary_dilation(~(part | other), border_value=1)
    return bool(part.sum() > other.sum() and (part & rim).sum() > (other & rim).sum())


def _leaf_and_lesion(count: int, leaf: int, lesion: int, paint_of: np.ndarray) -> np.ndarray:
    if _looks_like_leaf(paint_of == lesion, paint_of == leaf):
        raise _Doubt("its colours and its shapes disagree on which part is the lesion")
    levels = np.zeros(count)
    levels[[leaf, lesion]] = LEAF, LESION
    return levels


def _numbered(paints: np.ndarray, used: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """A palette's numbers are the levels, unless an editor has dealt them out anew."""
    drawn = [n for n in used if n and not (n == 255 and tuple(paints[n]) == VOID)]
    if (paints[drawn] <= 0).all(1).any() or (used[0] == 0 and 0 not in _border(numbers)):
        return _coloured(paints, used, numbers)
    if len(drawn) == 2:
        return _leaf_and_lesion(len(paints), drawn[0], drawn[1], numbers)
    return np.arange(len(paints)) * np.isin(range(len(paints)), drawn)


def _coloured(paints: np.ndarray, used: np.ndarray, paint_of: np.ndarray) -> np.ndarray:
    """The background is transparent, black, or white around the edge. The leaf is the greener."""
    own, outermost = paints[used], np.bincount(_border(paint_of)).argmax()
    white, black = own.min(1) > 255 - SAME_PAINT, own.max(1) == min(own.max(1).min(), SAME_PAINT)
    choices = (own[:, 0] == CLEAR, white & (used == outermost), black)
    background = next((each for each in choices if each.any()), black)
    if len(drawn := used[~background]) > 2:
        raise _Doubt(f"it has {len(drawn)} colours beside any black, white or clear background")
    if not background.any():
        raise _Doubt("none of its colours is a black, white or clear background")
    if len(drawn) < 2:
        return np.isin(range(len(paints)), drawn) * 255
    greenness = paints[drawn] @ np.array([-1, 2, -1])
    leaf, lesion = drawn[np.argsort(-greenness)]
    if np.ptp(greenness) < SAME_PAINT:  # then only the shapes can tell
        if _looks_like_leaf(paint_of == lesion, paint_of == leaf):
            leaf, lesion = lesion, leaf
        elif not _looks_like_leaf(paint_of == leaf, paint_of == lesion):
            raise _Doubt("neither its colours nor its shapes tell which part is the lesion")
    return _leaf_and_lesion(len(paints), leaf, lesion, paint_of)


def _check_against_photograph(mask: np.ndarray, photograph: Path, depth: int | None) -> None:
    """Where the shapes suggest that the levels are the wrong way round, the colours decide."""

    def how_much_greener(part: np.ndarray, other: np.ndarray) -> float:
        photo = read_image(photograph, 256, depth).resize(
            mask.shape[::-1], Image.Resampling.NEAREST
        )
        means = [np.asarray(photo)[each].mean(0) for each in (part, other)]
        first, second = (mean @ [-1, 2, -1] / max(mean.sum(), 100) for mean in means)
        return first - second

    levels = np.unique(mask[mask > 0])
    top, blank = (mask == mask.max()) & (mask > 0), mask == 0
    around = _border(top).mean()
    if len(levels) == 2:
        leaf = mask == levels[0]
        is_odd = _looks_like_leaf(top, leaf) or not blank.any()
        if around > 0.5 or (is_odd and how_much_greener(top, leaf) > GREENER):
            raise _Doubt("its highest level seems to be leaf or background, and not lesion")
    elif len(levels) == 3 and not blank.any():
        raise _Doubt("it has three levels, and none is zero")
    elif around > 0.5 and blank.any():
        lead = how_much_greener(blank, top)
        if lead > GREENER or (around > 0.8 and lead > -GREENER and blank.mean() > 0.002):
            raise _Doubt("it seems to be black on the plant and white around it")
