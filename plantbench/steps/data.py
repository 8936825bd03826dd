"""From a data set on disk to labels, pixels and folds."""

import numpy as np

from plantbench.data.dataset import Dataset
from plantbench.data.layouts import load_dataset
from plantbench.data.preprocess import default_size, model_pixels
from plantbench.data.splits import grouped_folds, shuffled_folds
from plantbench.engine.task import Output, step
from plantbench.errors import InputError


def unchanged_dataset(path: str, which_hash: str, expected: str) -> Dataset:
    """Results are stored under the hash that the driver saw, so the files must still have it."""
    data = load_dataset(path)
    if getattr(data, which_hash) != expected:
        raise InputError(f"{path} has changed since the run began. Run it again.")
    return data


@step(version=1)
def labels(path: str, data_hash: str, shuffle_seed: int | None) -> Output:
    data = unchanged_dataset(path, "label_hash", data_hash)
    classes, label = np.unique(data.labels, return_inverse=True)
    if shuffle_seed is not None:
        label = np.random.default_rng(shuffle_seed).permutation(label)
    return {
        "label": ("image", label),
        "group": ("image", data.groups),
        "file": ("image", [sample.file for sample in data.samples]),
        "class": ("class", classes),
    }


@step(version=1)
def pixels(path: str, data_hash: str, size: int | None, colour: str) -> Output:
    images = unchanged_dataset(path, "image_hash", data_hash).images
    side = size or default_size(images)
    stack = np.array([model_pixels(image, side, colour) for image in images], dtype=np.float32)
    return {"pixels": ("image row column channel", stack)}


@step(version=1)
def split(label: np.ndarray, group: np.ndarray | None, folds: int, seed: int) -> Output:
    if group is None:
        return {"fold": ("image", shuffled_folds(len(label), folds, seed))}
    return {"fold": ("image", grouped_folds(label, group, folds, seed))}
