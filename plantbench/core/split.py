"""Which images a fit trains on, and which it is tested on."""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np

from plantbench.data.splits import fold_numbers, grouped_folds, held_out, shuffled_folds
from plantbench.engine.result import Result
from plantbench.engine.task import step
from plantbench.errors import InputError
from plantbench.plumbing.record import Record


class Split(Record):
    """Two masks over a data set's images. An image may be in neither."""

    train: np.ndarray
    test: np.ndarray


class Folds(Result):
    """Any step that returns these is a way to split."""

    train: Annotated[np.ndarray, "fold image"]
    test: Annotated[np.ndarray, "fold image"]

    def __post_init__(self) -> None:
        if self.train.dtype != bool or self.test.dtype != bool:
            raise TypeError("a split's sides must be masks of booleans")
        if (self.train & self.test).any():
            raise ValueError("a fold trains on an image that it tests")
        if (self.test.sum(axis=0) > 1).any():
            raise ValueError("an image is tested by more than one fold")

    @classmethod
    def testing(cls, *tests: np.ndarray) -> Self:
        """Each fold trains on all that it doesn't test."""
        return cls(train=~np.array(tests), test=np.array(tests))


def fold_of(splits: Sequence[Split]) -> np.ndarray:
    """The fold that tests each image, as results.zarr has it."""
    trains, tests = [each.train for each in splits], [each.test for each in splits]
    return fold_numbers(np.array(trains), np.array(tests))


@step
def split(label: np.ndarray, group: np.ndarray | None, folds: int, seed: int) -> Folds:
    if group is None:
        fold = shuffled_folds(len(label), folds, seed)
    elif len(np.unique(group)) < folds:
        raise InputError("With near duplicates kept together, there are fewer groups than folds.")
    else:
        fold = grouped_folds(label, group, folds, seed)
    return Folds.testing(*(fold == number for number in range(folds)))


@step
def single_split(label: np.ndarray, group: np.ndarray | None, share: float, seed: int) -> Folds:
    test = held_out(label, np.arange(len(label)) if group is None else group, share, seed)
    if not test.any():
        raise InputError("With near duplicates kept together, no group can be held out.")
    return Folds.testing(test)


@step
def own_split(sides: np.ndarray, leaks: np.ndarray | None) -> Folds:
    """The data set's own, less the training images that would leak."""
    test = sides == "test"
    train = ~test if leaks is None else ~test & ~leaks
    if not train.any():
        raise InputError("Every training image is a near duplicate of a test image.")
    return Folds(train=np.array([train]), test=np.array([test]))


@step
def no_split(count: int) -> Folds:
    return Folds.testing(np.zeros(count, dtype=bool))
