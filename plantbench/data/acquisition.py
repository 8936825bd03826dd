"""How an image was taken: measuring that, and imitating it."""

import io
from bisect import bisect
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import ExifTags, Image
from scipy import ndimage

from plantbench.data.images import exif_of, opened
from plantbench.data.masks import widened

FINE, COARSE = 0.5, 1.2  # pixels
SHARPENINGS = (-3, -2, -1.4, -1, -0.7, -0.4, -0.2, 0, 0.3, 0.6, 1, 1.5, 2.2, 3)  # below 0, a blur
SMOOTHINGS = (0.4, 0.5, 0.6, 0.7, 0.85, 1)  # pixels
SECONDS_IN_A_DAY = 86400


class FileCues(NamedTuple):
    width: int
    height: int
    coarseness: float  # the mean of a JPEG's steps for brightness, and 0 for other formats
    camera: str
    day: float  # since 1970, with its fraction, or NaN


def file_cues(path: Path) -> FileCues:
    with opened(path) as image:
        exif, steps, day = exif_of(image), getattr(image, "quantization", {}).get(0, [0]), np.nan
        taken = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
        with suppress(ValueError):
            moment = datetime.strptime(str(taken)[:19], "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC)
            day = moment.timestamp() / SECONDS_IN_A_DAY
        camera = " ".join(
            str(exif.get(tag, "")) for tag in (ExifTags.Base.Make, ExifTags.Base.Model)
        )
        return FileCues(*image.size, float(np.mean(steps)), camera.strip("\0 "), day)


def _grey(rgb: np.ndarray) -> np.ndarray:
    return rgb.mean(axis=-1, dtype=np.float32)


class Slopes(NamedTuple):
    """How steep an image's brightness is, at two scales."""

    fine: np.ndarray
    coarse: np.ndarray

    @classmethod
    def of(cls, rgb: np.ndarray) -> Self:
        grey = _grey(rgb)
        return cls(*(ndimage.gaussian_gradient_magnitude(grey, scale) for scale in (FINE, COARSE)))

    def outline(self, plant: np.ndarray) -> np.ndarray:
        """The clearest third of its edge. Unlike their surfaces, all plants' are much the same."""
        near_plant, near_ground = (
            ndimage.binary_dilation(x, iterations=2) for x in (plant, ~plant)
        )
        band = near_plant & near_ground
        return band & (self.coarse >= np.quantile(self.coarse[band], 2 / 3)) if band.any() else band

    def sharpness(self, region: np.ndarray) -> float:
        """The logarithm of how much steeper the region is at the fine scale."""
        return float(np.log((self.fine[region].sum() + 1e-3) / (self.coarse[region].sum() + 1e-3)))


def is_blank(rgb: np.ndarray, region: np.ndarray) -> bool:
    """As behind a plant that was cut out. A blur leaves no trace there."""
    low, high = np.quantile(_grey(rgb)[region], [0.02, 0.98])
    return bool(high - low < 1)


def noise(rgb: np.ndarray, region: np.ndarray) -> float:
    """Its standard deviation, after Immerkær 1996, without the tenth that may be edges."""
    response = ndimage.convolve(_grey(rgb), np.outer([1, -2, 1], [1, -2, 1]))
    sizes = np.sort(np.abs(response[region]))
    return float(sizes[: max(1, round(0.9 * len(sizes)))].mean() / 3.9)


def light(rgb: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The logarithm of the typical red, green and blue."""
    return np.log(np.median(rgb[region], axis=0) + 8)


def clear_of(plant: np.ndarray) -> np.ndarray:
    clear = ~widened(plant, 0.02)
    return clear if clear.any() else ~plant


def inside(plant: np.ndarray) -> np.ndarray:
    clear = ndimage.binary_erosion(plant, iterations=4)
    return clear if clear.any() else plant


def _bytes(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def sharpened(rgb: np.ndarray, amount: float) -> np.ndarray:
    side = -amount if amount < 0 else 1
    soft = ndimage.gaussian_filter(rgb.astype(np.float32), (side, side, 0))
    return _bytes(soft if amount < 0 else rgb + amount * (rgb - soft))


def with_sharpness(rgb: np.ndarray, plant: np.ndarray, wanted: float) -> np.ndarray:
    grey, outline = _bytes(_grey(rgb))[..., None], Slopes.of(rgb).outline(plant)
    reached = cache(lambda amount: Slopes.of(sharpened(grey, amount)).sharpness(outline))
    above = bisect(SHARPENINGS, wanted, 1, len(SHARPENINGS) - 1, key=reached)
    around = SHARPENINGS[above - 1 : above + 1]
    return sharpened(rgb, float(np.interp(wanted, sorted(map(reached, around)), around)))


def with_noise(rgb: np.ndarray, own: float, wanted: float, rng: np.random.Generator) -> np.ndarray:
    """Noise can be added, but not taken away."""
    added = np.sqrt(3 * max(0, wanted**2 - own**2))  # in each of three colours
    return _bytes(rgb + rng.normal(0, added, rgb.shape))


def smoothed(rgb: np.ndarray, share: float) -> np.ndarray:
    """By the slightest blur that leaves at most this share of white `noise`."""
    response = np.pad([1.0, -2, 1], 8)
    for side in SMOOTHINGS:
        if np.sum(ndimage.gaussian_filter1d(response, side) ** 2) <= share * np.sum(response**2):
            break
    return sharpened(rgb, -side)


def with_light(rgb: np.ndarray, own: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return _bytes(rgb * np.exp(wanted - own))


def with_coarseness(rgb: np.ndarray, own: float, wanted: float) -> np.ndarray:
    """Saved as a JPEG again, if that is to be coarser."""
    if wanted <= own:
        return rgb
    percent = 100 * wanted / 57.6  # of the standard table, whose mean this is
    quality = round((200 - percent) / 2 if percent <= 100 else 5000 / percent)
    Image.fromarray(rgb).save(stream := io.BytesIO(), "JPEG", quality=max(1, quality))
    return np.asarray(Image.open(stream))


def with_scale(rgb: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """As if its width and height had been so much smaller."""
    width, height = np.maximum(1, np.rint(np.minimum(scale, 1) * rgb.shape[1::-1])).astype(int)
    return np.asarray(Image.fromarray(rgb).resize((width, height), Image.Resampling.BICUBIC))
