"""Fits the weights that tell a patch of plant from any other, from DINOv2's token for it.

    python bench/fit_plant_probe.py DATA

DATA holds carrot, imageclef2011, maize-lab and tomato. The targets are model-labelled: they
are colour masks, of those images and of their leaves pasted among made-up things. The sets on which
masks are scored (coffee, wheat and maize-field) take no part.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage
from sklearn.linear_model import LogisticRegression

import plantbench as pb
from plantbench.backends.keras.dinov2 import PATCH, patch_tokens
from plantbench.data.masks import segment, vegetation
from plantbench.data.plant_finding import PROBE_FILE, SIDE
from plantbench.data.preprocess import framed

Example = tuple[np.ndarray, np.ndarray]  # an image, and its plant
rng = np.random.default_rng(0)


def some(folder: Path, count: int) -> list[np.ndarray]:
    images = pb.load_dataset(folder).images
    return [framed(images[i], (SIDE, SIDE)) for i in rng.choice(len(images), count, replace=False)]


def colour() -> tuple[int, ...]:
    return tuple(rng.integers(256, size=3).tolist())


def backdrop(soils: list[np.ndarray]) -> Image.Image:
    if rng.random() < 0.3:
        return Image.fromarray(soils[rng.integers(len(soils))])
    plain = np.array(colour()) if rng.random() < 0.6 else np.full(3, rng.integers(256))
    shade = ndimage.zoom(rng.normal(1, 0.1, (3, 3)), SIDE / 3)[..., None]
    grain = ndimage.gaussian_filter(rng.normal(0, 30, (SIDE, SIDE)), rng.uniform(0.3, 3, 2))
    noisy = plain * shade + rng.random() * grain[..., None]
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def add_thing(image: Image.Image, plant: Image.Image) -> None:
    """Like a label, a peg or a pot."""
    left, top = rng.integers(-10, SIDE - 10, 2)
    width, height = rng.integers(6, 80, 2)
    box, shape = (left, top, left + width, top + height), rng.choice(["rectangle", "ellipse"])
    getattr(ImageDraw.Draw(image), shape)(box, colour())
    getattr(ImageDraw.Draw(plant), shape)(box, 0)
    if width > 30 and height > 20:
        ImageDraw.Draw(image).text((left + 4, top + 4), f"A{rng.integers(999)}", colour())


def add_hand(image: Image.Image, plant: Image.Image) -> None:
    """Skin from the portrait among Matplotlib's samples, in the shape of some fingers."""
    portrait = Image.open(get_sample_data("grace_hopper.jpg"))
    left, top = rng.integers(190, 260), rng.integers(190, 240)
    skin = np.array(portrait.crop((left, top, left + 70, top + 70)).resize((SIDE, SIDE)))
    skin = Image.fromarray(
        (skin * rng.uniform(0.6, 1.25) + rng.uniform(0, 40)).clip(0, 255).astype("uint8")
    )
    fingers, width = Image.new("L", (SIDE, SIDE)), rng.integers(18, 45)
    for number in range(rng.integers(1, 5)):
        left = 40 + number * (width + 2)
        ImageDraw.Draw(fingers).rounded_rectangle(
            (left, rng.integers(90, 170), left + width, 300), width // 2, 255
        )
    fingers = fingers.rotate(90 * rng.integers(4))
    image.paste(skin, mask=fingers)
    plant.paste(0, mask=fingers)


def seedlings(soils: list[np.ndarray]) -> Example:
    """Thin blades on soil."""
    large = Image.fromarray(soils[rng.integers(len(soils))]).resize((2 * SIDE, 2 * SIDE))
    plant, green = Image.new("L", large.size), rng.uniform((50, 90, 30), (130, 150, 110))
    green[1] = max(green[1], green.max() + 8)
    for _ in range(rng.integers(1, 10)):
        root, length = rng.uniform(0, 2 * SIDE, 2), rng.uniform(30, 120)
        for _ in range(rng.integers(2, 14)):
            angles = rng.uniform(0, 7) + np.arange(8) * rng.normal(0, 0.12)
            steps = (
                np.column_stack([np.cos(angles), np.sin(angles)]) * length * rng.uniform(0.05, 0.15)
            )
            line, width = (
                (root + np.cumsum(steps, axis=0)).ravel().tolist(),
                int(rng.integers(3, 8)),
            )
            shade = tuple((green * rng.uniform(0.6, 1.4)).astype(int).tolist())
            ImageDraw.Draw(large).line(line, shade, width, "curve")
            ImageDraw.Draw(plant).line(line, 255, width, "curve")
    return np.array(large.reduce(2)), np.array(plant.reduce(2)) > 100


def recoloured(image: np.ndarray) -> np.ndarray:
    return image[..., rng.permutation(3)] if rng.random() < 0.3 else image


def scene(leaves: list[Example], soils: list[np.ndarray]) -> Example:
    image, plant = backdrop(soils), Image.new("L", (SIDE, SIDE))
    for _ in range(rng.integers(4)):
        add_thing(image, plant)
    for _ in range(rng.integers(3)):
        leaf, mask = leaves[rng.integers(len(leaves))]
        size, angle = tuple(rng.integers(50, 300, 2)), rng.uniform(0, 360)
        corner = tuple((rng.integers(40, SIDE - 40, 2) - np.array(size) // 2).tolist())
        leaf, mask = (
            Image.fromarray(each).rotate(angle, Image.Resampling.BILINEAR).resize(size)
            for each in (recoloured(leaf), ndimage.binary_erosion(mask) * np.uint8(255))
        )
        image.paste(leaf, corner, mask)
        plant.paste(255, corner, mask)
    if rng.random() < 0.4:
        add_thing(image, plant)
    if rng.random() < 0.25:
        add_hand(image, plant)
    return np.array(image.filter(ImageFilter.GaussianBlur(rng.random()))), np.array(plant) > 127


def close_up(leaf: np.ndarray, mask: np.ndarray) -> Example:
    side = rng.integers(30, 120)
    room = ndimage.distance_transform_cdt(np.pad(mask, 1))[1:-1, 1:-1]
    top, left = np.maximum(np.array(np.unravel_index(room.argmax(), room.shape)) - side // 2, 0)
    part = np.s_[top : top + side, left : left + side]
    return framed(recoloured(leaf)[part], (SIDE, SIDE)), framed(mask[part], (SIDE, SIDE))


def examples(data: Path) -> Iterator[Example]:
    photos = some(data / "tomato", 120) + some(data / "imageclef2011", 100)
    leaves = [(image, ndimage.binary_fill_holes(segment(image))) for image in photos]
    leaves = [(image, mask) for image, mask in leaves if mask.mean() > 0.03]
    field = [(image, vegetation(image)) for image in some(data / "carrot", 200)]
    soils = [image for image, plant in field if plant.mean() < 0.03]
    maize = [(image, image.max(-1) > 25) for image in some(data / "maize-lab", 100)]
    yield from leaves[::2]
    yield from field[:100]
    yield from ((image, plant) for image, plant in maize if 0.3 < plant.mean() < 0.9)
    yield from (close_up(*leaf) for leaf in leaves[1::2])
    yield from (seedlings(soils) for _ in range(100))
    yield from (scene(leaves, soils) for _ in range(400))


if __name__ == "__main__":
    images, plants = map(np.array, zip(*examples(Path(sys.argv[1])), strict=True))
    tokens, grid = patch_tokens(images, "imagenet"), SIDE // PATCH
    x = tokens.reshape(-1, tokens.shape[-1])
    share = plants.reshape(-1, grid, PATCH, grid, PATCH).mean(axis=(2, 4)).ravel()
    is_plant = rng.random(len(share)) < share  # so that its probability is the share of a patch
    probe = LogisticRegression(alpha=1 / 0.003, max_iter=300).fit(x, is_plant)
    weights = [round(float(each), 5) for each in (*probe.coef_[0], *probe.intercept_)]
    PROBE_FILE.write_text(json.dumps(weights) + "\n")
    print(f"{len(images)} images; {probe.score(x, share > 0.5):.1%} of their patches are right")
