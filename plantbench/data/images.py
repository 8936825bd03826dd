"""Image files to pixels, the right way up."""

import os
import struct
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from plantbench.errors import InputError

USUAL_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
SUFFIXES = (*USUAL_SUFFIXES, ".jfif", ".jpe", ".heic", ".heif", ".avif", ".gif", ".jp2", ".ppm")
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "HEIF", "AVIF", "GIF", "JPEG2000", "PPM")
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MOST_PIXELS = 175_000_000  # a little under what Pillow itself refuses
MOST_SIDE_BY_SIDE = 16_000_000  # pixels; a larger image is decoded while no other is
THREADS = 4
TURNS = {  # by EXIF's orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
pillow_heif.register_heif_opener()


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


def turned(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(TURNS[orientation]) if orientation in TURNS else image


def _tiff_page(stream: IO[bytes]) -> Any:
    """Its one picture. Smaller pages are previews."""
    from tifffile import TiffFile

    stream.seek(0)
    pages: list[Any] = list(TiffFile(stream).pages)
    first, *others = pages
    if any(page.imagewidth >= first.imagewidth for page in others):
        raise ValueError(f"it has {len(others) + 1} pages. Save each as a file of its own.")
    colours = {"RGB": 3, "YCBCR": 3, "CIELAB": 3, "SEPARATED": 4}.get(first.photometric.name, 1)
    alphas = sum(map(bool, first.extrasamples[:1]))
    if first.samplesperpixel > colours + alphas:
        raise ValueError(
            f"it has {first.samplesperpixel} bands, not just colour and transparency. Save the "
            "three that you want as RGB."
        )
    return first


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """Not yet decoded. Whatever goes wrong with it in here is an InputError."""
    try:
        # From a stream, since given a path Pillow scrambles a turned, uncompressed TIFF.
        with path.open("rb") as stream:
            if stream.read(4) in TIFF_STARTS:
                _tiff_page(stream)
            image = Image.open(stream, formats=FORMATS)
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            if image.format in ("GIF", "PNG", "WEBP") and getattr(image, "is_animated", False):
                raise ValueError("it is an animation. Save one frame.")
            yield image
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{path} has more than the limit of {MOST_PIXELS:,} pixels.") from None
    except Image.UnidentifiedImageError:
        raise InputError(f"Can't read the image {path}: it is damaged, or isn't one.") from None
    except Exception as error:  # the decoders' errors have no common base
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise InputError(f"Can't read the image {path}: {cause}") from None


def is_image(path: Path) -> bool:
    """By its content, for a file whose name doesn't tell."""
    try:
        with Image.open(path, formats=FORMATS):
            return True
    except Exception:  # the decoders' errors have no common base
        return False


def _ends_with_its_pixels(png: IO[bytes]) -> bool:
    png.seek(8)
    kinds: list[bytes] = []
    while len(head := png.read(8)) == 8 and head[4:] != b"IEND":
        kinds.append(head[4:])
        png.seek(struct.unpack(">I", head[:4])[0] + 4, os.SEEK_CUR)
    return kinds[-1:] == [b"IDAT"]


def exif_of(image: Any) -> Image.Exif:
    # Pillow would decode a whole PNG, to see whether EXIF follows its pixels.
    quick = image.format == "PNG" and image.tile and _ends_with_its_pixels(image.fp)
    return Image.Image.getexif(image) if quick else image.getexif()


def _orientation(image: Image.Image) -> int:
    return exif_of(image).get(ExifTags.Base.Orientation, 1)


def read_header(path: Path) -> Header:
    with opened(path) as image:
        header = Header(image.size, _orientation(image))
        # Pillow gives a TIFF's size upright already.
        return header if image.format == "TIFF" else header._replace(size=header.stored_size)


def decoded(image: Image.Image) -> Image.Image:
    """Upright, in the file's own mode."""
    image.load()  # which turns a TIFF, and takes its orientation off
    return turned(image, _orientation(image))


def _deep_pixels(image: Any) -> np.ndarray | None:
    """Of a file with 9 to 16 bits, as stored. Of colours, Pillow would keep only the top eight."""
    if image.format == "TIFF" and 8 < max(image.tag_v2.get(ExifTags.Base.BitsPerSample, [1])) <= 16:
        page = _tiff_page(image.fp)
        if page.dtype != np.uint16 or page.photometric.name not in ("RGB", "MINISBLACK"):
            raise ValueError("its 16 bits aren't plain grey or RGB. Save it as a PNG.")
        return np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
    if image.format == "PNG" and ";16" in image.tile[0].args:
        from imagecodecs import png_decode

        image.fp.seek(0)
        return png_decode(image.fp.read())
    if image.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I"):
        return np.asarray(image, np.uint16)
    return None


def _colours(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., :-1] if pixels.shape[2:] in ((2,), (4,)) else pixels


def _highest(pixels: np.ndarray) -> int:
    """Of its colours, but for a sensor's few hot pixels."""
    counts = np.zeros(2**16, int)
    for rows in np.array_split(_colours(pixels), 1 + pixels.size // 2**22):
        counts += np.bincount(rows.ravel(), minlength=len(counts))
    spared = min(3 + counts.sum() // 10_000, counts.sum() - 1)
    return int(np.searchsorted(np.cumsum(counts), counts.sum() - spared))


def decoded_exactly(image: Image.Image) -> Image.Image:
    """Upright, and with 16-bit values kept as the numbers that they are."""
    if (pixels := _deep_pixels(image)) is None:
        return decoded(image)
    if pixels.ndim == 2 or (pixels.shape[2] == 3 and pixels.max() < 256):
        exact = Image.fromarray(np.atleast_3d(pixels).max(-1).astype(np.int32))
    else:
        exact = Image.fromarray((pixels >> 8).astype(np.uint8))
    return turned(exact, _orientation(image))


def peak(path: Path) -> int | None:
    """The highest value in a 16-bit image. None for any other, and for one that can't be read."""
    try:
        with opened(path) as image:
            pixels = _deep_pixels(image)
    except InputError:
        return None
    return None if pixels is None else _highest(pixels)


def _eight_bits(pixels: np.ndarray, depth: int) -> Image.Image:
    if (highest := _highest(pixels)) >= 2**depth:
        raise ValueError(f"it has values up to {highest}, but the others have {depth} bits.")
    shifts = np.full(pixels.shape[2:] or 1, depth - 8, np.uint16)
    if len(shifts) in (2, 4) and pixels[..., -1].max() >= 2**depth:
        shifts[-1] = 8  # transparency may use all 16, where the colours don't
    return Image.fromarray(np.minimum(pixels >> shifts, 255).astype(np.uint8))


def _on_white(image: Image.Image) -> Image.Image:
    image = image if image.mode == "RGBA" else image.convert("RGBA")
    counts = np.array(image.getchannel("A").histogram())
    graded = counts[6:250].sum() > counts.sum() / 2 and np.count_nonzero(counts) > 1
    if graded or counts[0] == counts.sum():
        raise ValueError(
            "its fourth band would hide most of it, so that is hardly transparency. If it is "
            "infrared or depth, save the three bands that you want as RGB."
        )
    white = Image.new("RGB", image.size, "white")
    white.paste(image, mask=image)
    return white


def read_image(path: Path, least_side: int | None = None, depth: int | None = None) -> Image.Image:
    """In RGB. Transparent parts become white. Of a 16-bit file, the lowest `depth` bits count.

    With `least_side`, a large JPEG is decoded at a smaller scale, which is much faster.
    """
    with opened(path) as image:
        if least_side and image.format in ("JPEG", "MPO"):
            image.draft(None, (least_side, least_side))
        if (pixels := _deep_pixels(image)) is not None:
            image = turned(_eight_bits(pixels, depth or 16), _orientation(image))
        elif image.mode in ("I", "F"):
            raise ValueError("it has 32-bit pixels of unknown range. Save it with 8 or 16 bits.")
        else:
            image = decoded(image)
        if image.has_transparency_data:
            return _on_white(image)
        return image if image.mode == "RGB" else image.convert("RGB")


def for_each_image[T](work: Callable[[str], T], root: Path, files: Sequence[str]) -> Iterator[T]:
    """`work(file)` in order. Small images go side by side, and each large one alone."""

    def if_small(file: str) -> list[T]:
        try:
            with opened(root / file) as image:
                is_large = image.width * image.height > MOST_SIDE_BY_SIDE
        except InputError:
            is_large = False
        return [] if is_large else [work(file)]

    with ThreadPoolExecutor(THREADS) as pool:
        for start in range(0, len(files), 256):
            some = files[start : start + 256]
            for file, done in zip(some, list(pool.map(if_small, some)), strict=True):
                yield done[0] if done else work(file)
