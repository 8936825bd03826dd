"""Image files to arrays, the right way up."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from plantbench.errors import InputError

SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"}


def _open(path: Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            return ImageOps.exif_transpose(image)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"Can't read the image {path}: {error}") from None


def read_rgb(path: Path) -> np.ndarray:
    """uint8 (H, W, 3). Transparent parts become white."""
    image = _open(path)
    if image.mode.startswith("I;16"):  # Pillow's own conversion would clip, not scale
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise InputError(f"{path} has 32-bit pixels of unknown range. Save it with 8 or 16 bits.")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))


def read_mask(path: Path) -> np.ndarray:
    return np.asarray(_open(path).convert("L"))
