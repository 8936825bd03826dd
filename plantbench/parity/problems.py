"""What the checks run on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from plantbench.data.layouts.load import load_dataset
from plantbench.data.preprocess import default_size, model_pixels
from plantbench.errors import InputError
from plantbench.models.pca.algorithm import PixelPCA

FEATURES = 43  # as many as the paper tested on carrot


class Problem(NamedTuple):
    name: str
    images: list[np.ndarray]  # RGB
    pixels: np.ndarray  # (N, D)
    tasks: list[tuple[np.ndarray, np.ndarray]]  # features and labels


def generated() -> Problem:
    # NumPy has frozen this generator's stream, so the values recorded from R stay valid.
    rng = np.random.RandomState(0)
    tasks = []
    for shares in ([0.7, 0.3], [0.25, 0.4, 0.35]):
        labels = rng.choice(len(shares), 200, p=shares)
        centres = rng.normal(size=(len(shares), 8)) * np.linspace(1.2, 0, 8)
        tasks.append(((centres[labels] + rng.normal(size=(200, 8))) * np.arange(1, 9), labels))
    images = [
        rng.randint(256, size=(*rng.randint(20, 200, 2), 3)).astype(np.uint8) for _ in range(8)
    ]
    pixels = np.sin(rng.normal(size=(80, 3)) @ rng.normal(size=(3, 30))) + rng.normal(
        0, 0.1, (80, 30)
    )
    return Problem("generated", images, pixels, tasks)


def real(path: Path) -> Problem:
    data = load_dataset(path)
    labels = np.unique(data.labels, return_inverse=True)[1]
    if labels.max() == 0 or np.bincount(labels).min() < 10:
        raise InputError(f"Parity on {path} needs two classes or more, each with ten images.")
    images = list(data.images)
    size = default_size(data.sizes(range(len(data)))[:, 0])
    pixels = np.array([model_pixels(image, size, "excess_green") for image in images])
    tasks = [(PixelPCA(pixels, FEATURES).embedding, labels)]
    return Problem(data.name, images, pixels.reshape(len(images), -1), tasks)
