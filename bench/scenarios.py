"""Data sets whose truth is known, made from real leaves. `verdicts.py` runs the audit on them.

Unless it says otherwise, a set's leaves are dealt to two made-up classes, and one gets a cue.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import ExifTags, Image, ImageDraw

import plantbench as pb

Rng = np.random.Generator


class Leaf(NamedTuple):
    image: Image.Image
    label: str
    group: str | None = None
    saving: dict | None = None  # as a JPEG, with these options
    source: int | None = None  # the same for copies. The product isn't told it


Scenario = Callable[[Path, Rng], Iterator[Leaf]]
Cue = Callable[[Image.Image, Rng], Image.Image]


def photographs(folder: Path, count: int, rng: Rng) -> list[Image.Image]:
    """No two of one group."""
    data = pb.load_dataset(folder)
    _, first = np.unique(data.groups, return_index=True)
    return [Image.fromarray(data.images[i]) for i in rng.choice(first, count, replace=False)]


def cut_outs(data: Path, count: int, rng: Rng) -> Iterator[tuple[Image.Image, Image.Image, str]]:
    """Coffee leaves of three real classes, with their masks."""
    coffee = pb.load_dataset(data / "coffee")
    for label in ("healthy", "miner", "phoma"):
        masked = [i for i, each in enumerate(coffee.samples) if each.mask and each.label == label]
        for i in rng.permutation(masked)[: count // 3]:
            yield Image.fromarray(coffee.images[i]), Image.fromarray(coffee.masks[i] > 0), label


def with_cue(crop: str, count: int, cue: Cue) -> Scenario:
    def make(data: Path, rng: Rng) -> Iterator[Leaf]:
        for number, image in enumerate(photographs(data / crop, count, rng)):
            yield Leaf(cue(image, rng), "b") if number % 2 else Leaf(image, "a")

    return make


def plain(crop: str, count: int) -> Scenario:
    return with_cue(crop, count, lambda image, _: image)


def marker(colour: str, size: tuple[int, int]) -> Cue:
    def add(image: Image.Image, rng: Rng) -> Image.Image:
        left, top = rng.integers(2, size=2) * (np.array(image.size) - size)
        ImageDraw.Draw(image).rectangle((left, top, left + size[0], top + size[1]), colour)
        return image

    return add


def gains(*factors: float) -> Cue:
    return lambda image, _: Image.fromarray(
        (np.array(image) * factors).clip(0, 255).astype("uint8")
    )


def grainy(image: Image.Image, rng: Rng) -> Image.Image:
    noisy = np.array(image) + rng.normal(0, 10, (image.height, image.width, 3))
    return Image.fromarray(noisy.clip(0, 255).astype("uint8"))


def recompressed(data: Path, rng: Rng) -> Iterator[Leaf]:
    for number, image in enumerate(photographs(data / "tomato", 120, rng)):
        yield Leaf(image, "ab"[number % 2], saving={"quality": 15 if number % 2 else 92})


def two_days(data: Path, rng: Rng) -> Iterator[Leaf]:
    """Only the EXIF differs, so no model can use it."""
    for number, image in enumerate(photographs(data / "tomato", 120, rng)):
        exif, taken = Image.Exif(), f"2024:06:0{1 + number % 2} {rng.integers(10, 18)}:00:00"
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
        yield Leaf(image, "ab"[number % 2], saving={"quality": 92, "exif": exif})


def sheet(size: tuple[int, int], colour: np.ndarray, rng: Rng) -> Image.Image:
    """Unevenly lit, and darker towards its corners."""
    y, x = np.meshgrid(np.linspace(-1, 1, size[1]), np.linspace(-1, 1, size[0]), indexing="ij")
    lit = rng.normal(1, 0.04) + rng.normal(0, 0.03) * x - 0.15 * (x**2 + y**2)
    pixels = lit[..., None] * colour + rng.normal(0, 2, (*x.shape, 3))
    return Image.fromarray(pixels.clip(0, 255).astype("uint8"))


def trays(count: int, by_class: bool) -> Scenario:
    """Each tray has one class and a cloth of its own, whose colour may go with the class."""

    def make(data: Path, rng: Rng) -> Iterator[Leaf]:
        cloths = rng.uniform(120, 220, (2 * count, 3))
        if by_class:
            cloths = np.tile([(215, 215, 215), (170, 60, 60)], (count, 1)) + rng.normal(
                0, 5, cloths.shape
            )
        leaves = list(cut_outs(data, 120, rng))
        for number, i in enumerate(rng.permutation(len(leaves))):
            (image, mask, _), tray = leaves[i], number % len(cloths)
            placed = Image.composite(image, sheet(image.size, cloths[tray], rng), mask)
            yield Leaf(placed, "ab"[tray % 2], f"tray {tray}")

    return make


def two_sizes(data: Path, rng: Rng) -> Iterator[Leaf]:
    """The class is the leaf's size, so large ones hide more of the sheet's bright middle."""
    for number, (image, mask, _) in enumerate(cut_outs(data, 120, rng)):
        width = 230 if number % 2 else 130
        size, corner = (width, width // 2), (128 - width // 2, 96 - width // 4)
        placed = sheet((256, 192), np.full(3, 220), rng)
        placed.paste(image.resize(size), corner, mask.resize(size))
        yield Leaf(placed, "ab"[number % 2])


def red_leaves(data: Path, rng: Rng) -> Iterator[Leaf]:
    """Real classes, with no green in them, on like sheets."""
    for image, mask, label in cut_outs(data, 120, rng):
        red = Image.fromarray(np.array(image)[..., [1, 2, 2]])
        yield Leaf(Image.composite(red, sheet(image.size, np.full(3, 220), rng), mask), label)


def no_background(data: Path, rng: Rng) -> Iterator[Leaf]:
    """Real classes, from the middle of each leaf."""
    for image, _, label in cut_outs(data, 120, rng):
        yield Leaf(image.crop((100, 36, 156, 92)).resize((128, 128)), label)


def rare_class(data: Path, rng: Rng) -> Iterator[Leaf]:
    """Two real classes, of which one is a sixteenth."""
    coffee = pb.load_dataset(data / "coffee")
    for label, count in [("miner", 225), ("phoma", 15)]:
        for i in rng.choice(np.flatnonzero(coffee.labels == label), count, replace=False):
            yield Leaf(Image.fromarray(coffee.images[i]), label)


def write(leaves: Iterator[Leaf], folder: Path) -> Path:
    folder.mkdir(parents=True)
    rows = []
    for number, leaf in enumerate(leaves):
        file = f"{number}.jpg" if leaf.saving else f"{number}.png"
        leaf.image.save(folder / file, **(leaf.saving or {}))
        rows.append({"file": file, "label": leaf.label, "group": leaf.group})
    pd.DataFrame(rows).dropna(axis=1).to_csv(folder / "labels.csv", index=False)
    return folder
