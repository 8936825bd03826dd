"""What a network trains on. An epoch is one pool of examples, or several that are read in turn."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np


class Pool(NamedTuple):
    """Examples, and the rows that make each batch. A GPU keeps the first two, and gathers them."""

    inputs: np.ndarray
    targets: np.ndarray
    rows: Sequence[np.ndarray]

    def batches(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for rows in self.rows:
            yield self.inputs[rows], self.targets[rows]


def shuffled(
    inputs: np.ndarray, targets: np.ndarray, size: int, seed: int, epoch: int
) -> list[Pool]:
    """An epoch of all the examples. The last batch has what is left over."""
    order = np.random.default_rng([seed, epoch]).permutation(len(inputs))
    return [Pool(inputs, targets, np.split(order, range(size, len(order), size)))]
