"""A data set as a step sees it: its images, through any transforms, and never their labels."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from plantbench.data.dataset import Dataset, Sample
from plantbench.engine.arguments import Outside
from plantbench.errors import InputError
from plantbench.plumbing.record import Record


class Photo(NamedTuple):
    image: np.ndarray  # uint8 RGB
    mask: np.ndarray | None  # the data set's own, which may be of another size


class Transform(Record):
    """A change to each image, such as a planted artefact."""

    def apply(self, photo: Photo, row: int) -> Photo:
        """`row` is the image's place in the whole data set."""
        raise NotImplementedError


class Files(Outside):
    """Samples on disk. Results are keyed by their content, and not by where they lie."""

    root: str = field(compare=False, repr=False)
    samples: str = field(compare=False, repr=False)  # JSON
    depth: int | None

    @staticmethod
    def hashes_of(data: Dataset) -> tuple[str, ...]:
        raise NotImplementedError

    @cached_property
    def data(self) -> Dataset:
        samples = [
            Sample(file, label, group, box and tuple(box), *rest)
            for file, label, group, box, *rest in json.loads(self.samples)
        ]
        data = Dataset(Path(self.root), samples, self.depth).reduced()
        # Results are keyed by the hashes that the driver saw, so the files must still have them.
        if self.hashes_of(data) != self.hashes:
            raise InputError(f"{self.root} has changed since the run began. Run it again.")
        return data


class View(Files):
    rows: tuple[int, ...] | None = field(repr=False)  # in the whole data set, if it is only a part
    transforms: tuple[Transform, ...] = ()

    @classmethod
    def of(cls, whole: Dataset, rows: Sequence[int] | None = None) -> Self:
        data = whole if rows is None else whole.subset(rows)
        unlabelled = [[each.file, "", "", each.box, each.mask] for each in data.samples]
        return cls(
            hashes=cls.hashes_of(data),
            root=str(data.root),
            samples=json.dumps(unlabelled),
            depth=data.depth,
            rows=None if rows is None else tuple(rows),
        )

    @staticmethod
    def hashes_of(data: Dataset) -> tuple[str, ...]:
        return data.image_hash, data.image_and_mask_hash

    def transformed(self, *transforms: Transform) -> Self:
        return replace(self, transforms=(*self.transforms, *transforms))

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.image, range(len(self)))

    @property
    def index(self) -> np.ndarray:
        """Each image's row in the whole data set."""
        return np.arange(len(self)) if self.rows is None else np.array(self.rows)

    def row(self, i: int) -> int:
        return int(i) if self.rows is None else self.rows[i]

    def photo(self, i: int) -> Photo:
        photo = Photo(self.data.images[i], self.data.masks[i])
        for transform in self.transforms:
            photo = transform.apply(photo, self.row(i))
        return photo

    def image(self, i: int) -> np.ndarray:
        return self.photo(i).image if self.transforms else self.data.images[i]

    def images(self, chosen: np.ndarray) -> Iterator[np.ndarray]:
        """Those where `chosen` is true, such as one side of a split."""
        return map(self.image, np.flatnonzero(chosen).tolist())

    def mask(self, i: int) -> np.ndarray | None:
        return self.photo(i).mask if self.transforms else self.data.masks[i]

    def has_mask(self, i: int) -> bool:
        return bool(self.data.samples[i].mask)
