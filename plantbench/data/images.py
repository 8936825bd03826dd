"""Image files to arrays, the right way up."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from plantbench.errors import InputError

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
MOST_PIXELS = 175_000_000  # a little under what Pillow itself refuses
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class Header(NamedTuple):
    size: tuple[int, int]  # width and height, upright
    orientation: int  # EXIF's

    @property
    def stored_size(self) -> tuple[int, int]:
        return self.size[::-1] if self.orientation in (5, 6, 7, 8) else self.size

    def upright(self, corners: Sequence[float]) -> list[float]:
        """A box's left, top, right and bottom, from the stored pixels to the upright ones."""
        xs, ys = list(corners[::2]), list(corners[1::2])
        if self.orientation in (5, 6, 7, 8):
            xs, ys = ys, xs
        if self.orientation in (2, 3, 6, 7):
            xs = [self.size[0] - x for x in xs]
        if self.orientation in (3, 4, 7, 8):
            ys = [self.size[1] - y for y in ys]
        return [min(xs), min(ys), max(xs), max(ys)]


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise InputError(f"{path} has more than the limit of {MOST_PIXELS:,} pixels.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"Can't read the image {path}: {error}") from None


def read_header(path: Path) -> Header:
    with _opened(path) as image:
        header = Header(image.size, image.getexif().get(ExifTags.Base.Orientation, 1))
        # Pillow gives a TIFF's size upright already.
        return header if image.format == "TIFF" else header._replace(size=header.stored_size)


def read_rgb(path: Path, least_side: int | None = None) -> np.ndarray:
    """uint8 (H, W, 3). Transparent parts become white.

    With `least_side`, a large JPEG is decoded at a smaller scale, which is much faster.
    """
    with _opened(path) as image:
        if least_side:
            image.draft(None, (least_side, least_side))
        ImageOps.exif_transpose(image, in_place=True)  # which also decodes it
    if image.mode.startswith("I;16"):  # Pillow's own conversion would clip, not scale
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise InputError(f"{path} has 32-bit pixels of unknown range. Save it with 8 or 16 bits.")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def read_mask(path: Path, photograph: Path) -> np.ndarray:
    """uint8 (H, W), laid over the upright photograph."""
    header = read_header(photograph)

    def fits(mask: Image.Image, size: tuple[int, int]) -> bool:
        return abs(mask.width * size[1] - mask.height * size[0]) <= max(size)

    with _opened(path) as image:
        mask = ImageOps.exif_transpose(image).convert("L")
    if not fits(mask, header.size) and fits(mask, header.stored_size):  # drawn before the turn
        mask.getexif()[ExifTags.Base.Orientation] = header.orientation
        mask = ImageOps.exif_transpose(mask)
    if not fits(mask, header.size):
        raise InputError(f"The mask {path} is {mask.size}, but its image is {header.size}.")
    return np.asarray(mask.resize(header.size, Image.Resampling.NEAREST))
