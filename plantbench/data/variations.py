"""Other views of a plant, drawn at random: as it might have been photographed elsewhere."""

import cv2
import numpy as np
from scipy import ndimage

from plantbench.data import acquisition, backgrounds
from plantbench.data.masks import any_square, share_in_squares

RIM = 2  # pixels at the plant's edge that may belong to its background
LEAST_CROP, MOST_CROP = 0.45, 0.85  # of the side of a square with the plant's area


def backdrop(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Any colour, from smooth to busy. It is made up, so it brings no other image into a fit."""
    pixels = np.zeros((*shape, 3)) + rng.uniform(0, 255) + rng.normal(0, 35, 3)
    for cells in (2, 6, 20, 64):
        blotches = rng.normal(0, 1, (cells, cells, 1)) + rng.normal(0, 0.4, (cells, cells, 3))
        smooth = cv2.resize(blotches, shape[::-1], interpolation=cv2.INTER_CUBIC)
        pixels += 45 * rng.uniform() ** 2 * smooth
    return pixels.clip(0, 255).astype(np.uint8)


def without_rim(plant: np.ndarray) -> np.ndarray:
    """A thin plant keeps its own."""
    inner = ndimage.binary_erosion(plant, iterations=RIM, border_value=1)
    return inner if inner.sum() > 0.75 * plant.sum() else plant


def elsewhere(rgb: np.ndarray, plant: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return backgrounds.pasted(rgb, plant, backdrop(plant.shape, rng))


def closer(rgb: np.ndarray, plant: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A square from inside the plant, as far as that has room, in any of four turns."""
    side = int(np.sqrt(plant.sum()) * rng.uniform(LEAST_CROP, MOST_CROP))
    side = min(max(side, 8), *plant.shape)
    cover = share_in_squares(plant, side)
    square = any_square(cover >= cover.max() - 0.05, side, rng)
    crop = elsewhere(rgb, plant, rng)[square]
    return np.ascontiguousarray(np.rot90(crop, int(rng.integers(4))))


def retaken(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As by another camera, in other light."""
    tones = (rgb / np.float32(255)) ** np.float32(np.exp(rng.normal(0, 0.2)))
    grey = tones.mean(axis=-1, keepdims=True)
    rgb = 255 * (grey + (tones - grey) * np.float32(np.exp(rng.normal(0, 0.25))))
    rgb = acquisition.with_light(rgb, np.zeros(3), rng.normal(0, 0.25) + rng.normal(0, 0.08, 3))
    if rng.random() < 0.5:
        rgb = acquisition.sharpened(rgb, rng.uniform(-2, 1.5))
    if rng.random() < 0.5:
        rgb = acquisition.with_noise(rgb, 0, rng.uniform(0, 12), rng)
    if rng.random() < 0.3:
        rgb = acquisition.with_coarseness(rgb, 0, rng.uniform(20, 150))
    return rgb


def variations(rgb: np.ndarray, plant: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """On another background and from closer, and both again as by another camera."""
    plant = without_rim(plant)
    same_camera = [change(rgb, plant, rng) for change in (elsewhere, closer)]
    return same_camera + [retaken(change(rgb, plant, rng), rng) for change in (elsewhere, closer)]
