"""The few colours that a mask was drawn in, whatever soft edges and compression have added."""

import numpy as np
from PIL import Image
from scipy import ndimage

FEW = 8  # colours
SAME_PAINT, ANOTHER_PAINT = 40, 80  # differences in a channel: within JPEG's noise, and beyond it
CLEAR = -255  # in each channel: the colour of a transparent pixel
FAINTEST = 32  # of 255: the least opacity of a paint
MOST_EXAMINED = 1_000_000  # pixels


def thinned(values: np.ndarray) -> np.ndarray:
    """Of a large image, evenly spaced pixels."""
    step = int(np.ceil(np.sqrt(values.shape[0] * values.shape[1] / MOST_EXAMINED)))
    return values[::step, ::step]


def _is_flat(values: np.ndarray, slack: float = 0) -> np.ndarray:
    spread = ndimage.morphological_gradient(np.atleast_3d(values), (3, 3, 1))
    return spread.max(-1) <= slack


def is_speckled(numbers: np.ndarray) -> bool:
    """Whether what isn't the commonest number around the edge is a mix of others."""
    drawn = (numbers != np.bincount(numbers[[0, -1]].ravel()).argmax()).astype(np.uint8)
    inside = _is_flat(drawn) & (drawn > 0)
    return bool(inside.any() and _is_flat(numbers)[inside].mean() < 0.5)


def _colours(rgba: np.ndarray) -> np.ndarray:
    colours = rgba[..., :3].astype(np.int16)
    colours[rgba[..., 3] < FAINTEST] = CLEAR
    return colours


def _paints(colours: np.ndarray, lossy: bool) -> np.ndarray | None:
    """A paint fills some area. None if there are many."""
    flat = _is_flat(colours, SAME_PAINT / 2 * lossy)
    if flat.mean() < 0.25:
        return None
    codes = (colours[flat] - CLEAR).astype(np.int32) @ np.array([1, 512, 512**2], np.int32)
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    paints, left = list[np.ndarray](), colours[flat][first[np.argsort(-counts, kind="stable")]]
    while len(left) and len(paints) <= 3:
        paints.append(left[0])
        left = left[np.abs(left - left[0]).max(1) > SAME_PAINT * lossy]
    while len(paints) <= 3:  # a colour far beyond all of these is a paint that is only in specks
        known = np.array(paints)
        beyond = np.maximum(colours - known.max(0), known.min(0) - colours).max(-1)
        if beyond.max() <= ANOTHER_PAINT:
            return known
        if lossy and np.ptp(known, axis=1).any():
            return None  # or JPEG's fringe between two colours
        paints.append(colours.reshape(-1, 3)[beyond.argmax()])
    return None


def painted(image: Image.Image, lossy: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """The paints (N, 3), and each pixel's place among them. None if it isn't drawn in a few."""
    if image.mode in ("P", "L", "1"):  # then each of 256 values is looked at, and not each pixel
        numbers = image if image.mode == "P" else image.convert("L")
        swatch = numbers.resize((256, 1))
        swatch.putdata(range(256))
        table, values = _colours(np.asarray(swatch.convert("RGBA")))[0], np.asarray(numbers)
        if image.mode == "P" or (numbers.getcolors(FEW) and not lossy):
            return table, values
        paints = _paints(table[thinned(values)], lossy)
        return None if paints is None else (paints, _nearest(table, paints)[values])
    rgba = image if image.mode == "RGBA" else image.convert("RGBA")
    pixels = np.asarray(rgba)
    if not lossy and (counted := rgba.getcolors(FEW)):
        exact = np.array([colour for _, colour in counted], np.uint8)
        paints, place = np.unique(_colours(exact), axis=0, return_inverse=True)
        paint_of = np.zeros(pixels.shape[:2], np.uint8)
        for code, each in zip(exact.view(np.uint32)[:, 0], place, strict=True):
            paint_of[pixels.view(np.uint32)[..., 0] == code] = each
        return paints, paint_of
    if (paints := _paints(_colours(thinned(pixels)), lossy)) is None:
        return None
    return paints, np.array([_nearest(_colours(row), paints) for row in pixels])


def _nearest(colours: np.ndarray, paints: np.ndarray) -> np.ndarray:
    return np.argmin([np.abs(colours - paint).sum(-1) for paint in paints], axis=0).astype(np.uint8)
