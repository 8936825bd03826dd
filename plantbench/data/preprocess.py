"""From photographs to the arrays that the models see, as in Wöber et al. 2021."""

from collections.abc import Iterable

import numpy as np
from PIL import Image


def square_around(x: int, y: int, width: int, height: int) -> tuple[slice, slice]:
    """Rows and columns of the square that holds a box. The far edges may overhang."""
    side = max(width, height)
    left = max(0, x + width // 2 - side // 2)
    top = max(0, y + height // 2 - side // 2)
    return slice(top, top + side), slice(left, left + side)


def excess_green(rgb: np.ndarray) -> np.ndarray:
    """2G − R − B. (..., 3) -> (..., 1)."""
    return rgb @ np.array([[-1.0], [2.0], [-1.0]])


def resize_bilinear(image: np.ndarray, size: int) -> np.ndarray:
    """OpenCV's default resize, which doesn't antialias. (H, W, C) -> (size, size, C)."""
    for _ in ("rows", "columns"):
        last = len(image) - 1
        centres = np.clip((np.arange(size) + 0.5) * len(image) / size - 0.5, 0, last)
        before = centres.astype(int)
        share = (centres - before)[:, None, None]
        image = image[before] * (1 - share) + image[np.minimum(before + 1, last)] * share
        image = image.swapaxes(0, 1)
    return image


def default_size(images: Iterable[np.ndarray]) -> int:
    """The narrowest image's width, as in the paper, but at most 64."""
    return max(3, min(64, *(image.shape[1] for image in images)))


def model_pixels(rgb: np.ndarray, size: int, colour: str) -> np.ndarray:
    """One image as every model's starting point: (size, size, 1 or 3)."""
    small = resize_bilinear(rgb, size)  # both steps are linear, and this order is the cheaper
    return excess_green(small) if colour == "excess_green" else small


def network_input(pixels: np.ndarray, size: int) -> np.ndarray:
    """(N, H, W, 1 or 3) -> (N, size, size, 3) in [0, 1], in 256 levels.

    Excess green has no natural range, so each image is stretched on its own.
    """
    if pixels.shape[-1] == 1:
        low = pixels.min(axis=(1, 2), keepdims=True)
        span = pixels.max(axis=(1, 2), keepdims=True) - low
        pixels = np.repeat((pixels - low) / np.where(span > 0, span, 1) * 255, 3, axis=-1)
    nearest = ((np.arange(size) + 0.5) * pixels.shape[1] / size).astype(int)
    return pixels.astype(np.uint8)[:, nearest][:, :, nearest] / np.float32(255)


def thumbnail(rgb: np.ndarray, size: int) -> np.ndarray:
    """The image for people to look at: antialiased, and as square as the models see it."""
    return np.asarray(Image.fromarray(rgb).resize((size, size), Image.Resampling.LANCZOS))
