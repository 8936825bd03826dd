"""Generated images with known masks and no shortcut: a field of plants, and single leaves."""

import colorsys
import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

from plantbench.data.dataset import SYNTHETIC_MARK

SIDE, OVERSAMPLING = 64, 3


def _soil(rng: np.random.Generator, tint: np.ndarray) -> np.ndarray:
    clods = gaussian_filter(rng.normal(size=(SIDE, SIDE)), 3) * 130
    return tint + clods[..., None] + rng.normal(0, 5, (SIDE, SIDE, 3))


def _cover(rng: np.random.Generator, feathery: bool) -> np.ndarray:
    """The share of each pixel that the plant covers."""
    side = SIDE * OVERSAMPLING
    canvas = Image.new("L", (side, side))
    draw = ImageDraw.Draw(canvas)
    centre = complex(*rng.normal(0.5, 0.025, 2)) * side

    def line(start: complex, end: complex, width: int) -> None:
        draw.line([(start.real, start.imag), (end.real, end.imag)], 255, width)

    leaves, turn = rng.integers(3, 6), rng.random()
    for leaf in range(leaves):
        heading = np.exp(2j * np.pi * (turn + leaf / leaves + rng.normal(0, 0.03)))
        stem = heading * side * (rng.uniform(0.3, 0.44) if feathery else rng.uniform(0.08, 0.2))
        line(centre, centre + stem, 4)
        if feathery:
            for along in (0.45, 0.65, 0.85):
                for angle in (-0.8, 0.8):
                    fork = centre + along * stem
                    line(fork, fork + stem * np.exp(1j * angle) * 0.3, 4)
        else:
            tip = centre + stem
            draw.circle((tip.real, tip.imag), side * rng.uniform(0.06, 0.11), 255)
    return np.asarray(canvas.reduce(OVERSAMPLING)) / 255


def write_field(folder: Path, plots: int = 20, plants_per_plot: int = 8, seed: int = 0) -> Path:
    """Write images, masks and a labels.csv. A plot is a group: its plants share their soil."""
    rng, rows = np.random.default_rng(seed), [("file", "label", "group", "mask")]
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for plot in range(plots):
        tint = np.array([125, 103, 85]) * rng.uniform(0.7, 1.2) + rng.normal(0, 2, 3)
        for plant in range(plants_per_plot):
            crop = plant < 0.4 * plants_per_plot
            cover = _cover(rng, feathery=crop)[..., None]
            green = np.array([75, 140, 60]) * rng.uniform(0.8, 1.15) + rng.normal(
                0, 6, (SIDE, SIDE, 3)
            )
            image = np.clip(cover * green + (1 - cover) * _soil(rng, tint), 0, 255)
            name = f"{plot:02}-{plant}.png"
            Image.fromarray(image.astype(np.uint8)).save(folder / "images" / name)
            Image.fromarray(cover[..., 0] > 0.3).save(folder / "masks" / name)
            rows.append(
                (f"images/{name}", "crop" if crop else "weed", f"plot-{plot}", f"masks/{name}")
            )
    return _finished(folder, rows)


def _finished(folder: Path, rows: list) -> Path:
    with (folder / "labels.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)
    (folder / SYNTHETIC_MARK).write_text("plantbench generated these images. No plant is real.\n")
    return folder


def _leaf(rng: np.random.Generator, kind: int) -> tuple[np.ndarray, np.ndarray]:
    """An image and its mask. A `kind` has its own outline, and its own colour of lesions."""
    shared, colour = np.random.default_rng(kind), colorsys.hsv_to_rgb(0.618 * kind % 1, 0.8, 230)
    lobes = shared.integers(2, 9)
    depth = shared.uniform(0.05, 0.25)
    slenderness = shared.uniform(1, 2)
    row, column = (np.indices((SIDE, SIDE)) - SIDE / 2) / (SIDE * rng.uniform(0.28, 0.34))
    point = (row + 1j * column) * np.exp(1j * rng.normal(0, 0.1))
    point = point.real + 1j * slenderness * point.imag
    leaf = np.abs(point) < 1 + depth * np.cos(lobes * np.angle(point))
    spots = rng.choice(np.argwhere(np.abs(point) < 0.6), 2)
    lesion = leaf & (
        np.linalg.norm(
            np.moveaxis(np.indices(leaf.shape), 0, -1)[..., None, :] - spots, axis=-1
        ).min(-1)
        < 4
    )
    image = np.full((SIDE, SIDE, 3), rng.uniform(215, 245))
    image[leaf] = np.array([70, 135, 55]) * rng.uniform(0.85, 1.15)
    image[lesion] = colour
    noisy = np.clip(image + rng.normal(0, 5, image.shape), 0, 255)
    return noisy.astype(np.uint8), np.select([lesion, leaf], [255, 128]).astype(np.uint8)


def write_leaves(folder: Path, counts: Sequence[int] = (24, 24, 24), seed: int = 0) -> Path:
    """So many leaves of each class, on paper, with masks of leaf and lesions. Two share a plant."""
    rows = [("file", "label", "group", "mask")]
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for kind, count in enumerate(counts):
        for number in range(count):
            name = f"{kind:02}-{number}.png"
            made = _leaf(np.random.default_rng([seed, kind, number]), kind)
            for part, array in zip(("images", "masks"), made, strict=True):
                Image.fromarray(array).save(folder / part / name)
            rows.append(
                (f"images/{name}", f"kind {kind:02}", f"{kind}-{number // 2}", f"masks/{name}")
            )
    return _finished(folder, rows)
