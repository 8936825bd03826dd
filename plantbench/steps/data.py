"""From a data set on disk to labels, pixels and folds.

A step that reads images takes `**photos`: the arguments of `Photos`.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from plantbench.data import backgrounds
from plantbench.data.dataset import Dataset, Sample
from plantbench.data.duplicates import conflicts, first_copies
from plantbench.data.groups import joined
from plantbench.data.masks import plant_in
from plantbench.data.preprocess import default_size, framed, model_pixels
from plantbench.data.splits import NEVER_TESTED, UNUSED, grouped_folds, held_out, shuffled_folds
from plantbench.engine.task import Output, step
from plantbench.errors import InputError


class Photos:
    """Some of a data set's images, with an `artefact` planted in those that it is `on`."""

    def __init__(
        self, source: dict, data_hash: str, artefact: dict | None = None, depth: int | None = None
    ) -> None:
        rows = (Sample(*row) for row in source["samples"])
        samples = [row._replace(box=row.box and tuple(row.box)) for row in rows]  # type: ignore[arg-type]
        self.data, self.artefact = Dataset(Path(source["root"]), samples, depth).reduced(), artefact
        # Results are stored under the hash that the driver saw, so the files must still have it.
        if getattr(self.data, source["hash"]) != data_hash:
            raise InputError(f"{self.data.root} has changed since the run began. Run it again.")

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.image, range(len(self.data)))

    def _unmarked(self, i: int) -> np.ndarray:
        """Planting is slow in a large photograph, so all of a trial's are reduced alike."""
        rgb = self.data.images[i]
        if self.artefact and (scale := self.artefact["longest"] / max(rgb.shape)) < 1:
            return framed(rgb, [max(1, round(scale * side)) for side in rgb.shape[:2]])
        return rgb

    def artefact_region(self, i: int) -> np.ndarray:
        assert self.artefact
        plant = plant_in(self._unmarked(i), self.data.masks[i])
        return backgrounds.artefact_region(self.artefact["kind"], plant, self.artefact["seeds"][i])

    def image(self, i: int, marked: bool | None = None) -> np.ndarray:
        """`marked` overrules whether it has the artefact."""
        if self.artefact and (self.artefact["on"][i] if marked is None else marked):
            kind, region = self.artefact["kind"], self.artefact_region(i)
            return backgrounds.with_artefact(self._unmarked(i), kind, region)
        return self._unmarked(i)

    def with_plant(self, i: int, shape: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The image stretched to this shape, and where its plant is."""
        image, mask = framed(self.image(i), shape), self.data.masks[i]
        return image, plant_in(image, mask)


@step(version=1)
def duplicates(**photos: Any) -> Output:
    return {"copy_of": ("image", first_copies(Photos(**photos).data))}


@step(version=3)
def labels(copy_of: np.ndarray | None, shuffle_seed: int | None, **photos: Any) -> Output:
    data = Photos(**photos).data
    classes, label = np.unique(data.labels, return_inverse=True)
    if shuffle_seed is not None:
        label = np.random.default_rng(shuffle_seed).permutation(label)
    return {
        "label": ("image", label),
        "group": ("image", data.groups if copy_of is None else joined(data.groups, copy_of)),
        **{column: ("image", data.column(column)) for column in ("file", "split", "author")},
        "leaks": ("image", data.leaks(copy_of)),
        "class": ("class", classes),
        "conflicts": conflicts(data, copy_of),
    }


@step(version=2)
def pixels(size: int | None, colour: str, **photos: Any) -> Output:
    given = Photos(**photos)
    side = size or default_size(given.data.sizes(range(len(given.data)))[:, 0])
    stack = np.array([model_pixels(image, side, colour).astype(np.float32) for image in given])
    return {"pixels": ("image row column channel", stack), "side": side}


@step(version=1)
def images(index: list[int], shape: list[int], pad: bool, **photos: Any) -> Output:
    """One shard."""
    stack = [framed(image, shape, pad) for image in Photos(**photos)]
    return {"index": ("image", index), "values": ("image row column colour", stack)}


@step(version=1)
def split(label: np.ndarray, group: np.ndarray | None, folds: int, seed: int) -> Output:
    if group is None:
        return {"fold": ("image", shuffled_folds(len(label), folds, seed))}
    if len(np.unique(group)) < folds:
        raise InputError("With near duplicates kept together, there are fewer groups than folds.")
    return {"fold": ("image", grouped_folds(label, group, folds, seed))}


@step(version=1)
def single_split(label: np.ndarray, group: np.ndarray | None, share: float, seed: int) -> Output:
    test = held_out(label, np.arange(len(label)) if group is None else group, share, seed)
    if not test.any():
        raise InputError("With near duplicates kept together, no group can be held out.")
    return {"fold": ("image", np.where(test, 0, NEVER_TESTED))}


@step(version=1)
def own_split(split: np.ndarray, leaks: np.ndarray | bool) -> Output:
    """The data set's own, less the training images that would leak."""
    test = split == "test"
    if (test | leaks).all():
        raise InputError("Every training image is a near duplicate of a test image.")
    return {"fold": ("image", np.select([test, leaks], [0, UNUSED], NEVER_TESTED))}


@step(version=1)
def no_split(label: np.ndarray) -> Output:
    return {"fold": ("image", np.full(len(label), NEVER_TESTED))}
