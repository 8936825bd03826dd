"""From photographs to the arrays that the models see."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

SMALL_PICTURE = (96, 96)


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


def default_size(widths: np.ndarray) -> int:
    """The narrowest image's width, as in the paper, but at most 64."""
    return int(np.clip(widths.min(), 3, 64))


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


def as_rows(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), -1).astype(np.float64)


def thumbnail(rgb: np.ndarray, size: int) -> np.ndarray:
    """The image for people to look at: antialiased, and as square as the models see it."""
    return np.asarray(Image.fromarray(rgb).resize((size, size), Image.Resampling.LANCZOS))


def content_of(own: Sequence[int], shape: Sequence[int], pad: bool) -> tuple[slice, ...]:
    """The rows and columns that an image of its `own` shape takes up in a frame."""
    scale = min(shape[0] / own[0], shape[1] / own[1])
    sides = [max(1, round(scale * side)) for side in own[:2]] if pad else shape
    return tuple(slice((f - s) // 2, (f - s) // 2 + s) for f, s in zip(shape, sides, strict=True))


def framed(image: np.ndarray, shape: Sequence[int], pad: bool = False) -> np.ndarray:
    """At (height, width): stretched, or with `pad` kept in shape on white.

    A mask keeps its levels.
    """
    is_mask, part = image.ndim == 2, content_of(image.shape, shape, pad)
    frame = np.full((*shape, *image.shape[2:]), 0 if is_mask else 255, dtype=image.dtype)
    method = Image.Resampling.NEAREST if is_mask else Image.Resampling.BICUBIC
    frame[part] = Image.fromarray(image).resize(frame[part].shape[1::-1], method, reducing_gap=3)
    return frame


def centre_of(
    own: Sequence[int], shape: Sequence[int], share: float
) -> tuple[tuple[int, int], tuple[slice, ...]]:
    """What an image of its `own` shape is resized to, and where the frame then lies in it."""
    scale = max(int(frame / share) / side for frame, side in zip(shape, own, strict=False))
    height, width = (int(scale * side + 1e-9) for side in own[:2])
    starts = (round((side - frame) / 2) for side, frame in zip((height, width), shape, strict=True))
    return (height, width), tuple(
        slice(x, x + frame) for x, frame in zip(starts, shape, strict=True)
    )


def centre_cropped(image: np.ndarray, shape: Sequence[int], share: float) -> np.ndarray:
    """As torchvision's Resize and CenterCrop make it: it keeps this share of the shorter side."""
    resized, seen = centre_of(image.shape, shape, share)
    return framed(image, resized)[seen]


def at_most(image: np.ndarray, longest: int) -> np.ndarray:
    """In its own shape, and reduced if a side is longer."""
    scale = longest / max(image.shape[:2])
    if scale >= 1:
        return image
    return framed(image, [max(1, round(scale * side)) for side in image.shape[:2]])


def small_picture(image: np.ndarray) -> np.ndarray:
    """An image or a mask, for a gallery."""
    return framed(image, SMALL_PICTURE)


def shape_like(aspect: float, size: int, multiple: int) -> tuple[int, int]:
    """The height and width with this aspect (width over height) and about size² pixels."""
    sides = size / aspect**0.5, size * aspect**0.5
    height, width = (max(1, round(side / multiple)) * multiple for side in sides)
    return height, width


def posed(images: np.ndarray, pose: int) -> np.ndarray:
    """(N, H, W, ...) in one of four poses that move no pixel off the grid. 0 is as they are."""
    return np.flip(images, [(), (1, 2), (2,), (1,)][pose])
