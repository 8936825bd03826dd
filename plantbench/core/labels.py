"""Each image's label and group, with copies of one photograph joined into one group."""

import json
from typing import Annotated, Self

import numpy as np

from plantbench.core.view import Files, View
from plantbench.data.classes import places
from plantbench.data.copies.conflicts import conflicts
from plantbench.data.copies.names import kept_together
from plantbench.data.dataset import Dataset
from plantbench.data.groups import joined
from plantbench.engine.result import Result
from plantbench.engine.task import step
from plantbench.plumbing.record import Record
from plantbench.stats.shortcut import units_of

ForEachImage = Annotated[np.ndarray, "image"]


class LabelFiles(Files):
    @classmethod
    def of(cls, data: Dataset) -> Self:
        return cls(cls.hashes_of(data), str(data.root), json.dumps(data.samples), data.depth)

    @staticmethod
    def hashes_of(data: Dataset) -> tuple[str, ...]:
        return data.label_hash, data.image_hash


class Copies(Result):
    sure: ForEachImage
    likely: ForEachImage


class Labels(Result):
    place = "labels"

    label: ForEachImage  # a place in `class_`
    group: ForEachImage
    file: ForEachImage
    split: ForEachImage
    author: ForEachImage
    leaks: ForEachImage  # a training image shares a group or a photograph with a test image
    class_: Annotated[np.ndarray, "class"]
    conflicts: list[list[list[str]]]  # the files and labels of copies whose labels differ


class Truth(Record):
    """What a fit or a score needs of the labels."""

    label: np.ndarray
    group: np.ndarray

    @property
    def n_classes(self) -> int:
        return int(self.label.max()) + 1


@step
def duplicates(view: View) -> Copies:
    from plantbench.data.copies.search import first_copies

    return Copies(**first_copies(view.data)._asdict())


@step
def labels(files: LabelFiles, copies: Copies | None, shuffle_seed: int | None) -> Labels:
    data = files.data
    label = places(data.labels, data.classes)
    copy_of = None if copies is None else kept_together(data, copies.sure, copies.likely)
    group = data.groups if copy_of is None else joined(data.groups, copy_of)
    if shuffle_seed is not None:
        # Copies keep one label, or a leak between them would be hidden.
        of_unit, unit = units_of(label, group)
        label = np.random.default_rng(shuffle_seed).permutation(of_unit)[unit]
    return Labels(
        label=label,
        group=group,
        file=np.array(data.column("file")),
        split=np.array(data.column("split")),
        author=np.array(data.column("author")),
        leaks=data.leaks(copy_of),
        class_=np.array(data.classes),
        conflicts=conflicts(data, copy_of),
    )
