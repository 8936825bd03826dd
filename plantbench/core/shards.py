"""Arrays that are stored in shards, so that no worker has to hold a whole data set."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated

import numpy as np

from plantbench.core.view import View
from plantbench.data.batches import Pool
from plantbench.data.preprocess import framed
from plantbench.engine.result import Result
from plantbench.engine.task import step

SHUFFLED_TOGETHER = 4  # shards


class Shard(Result):
    index: Annotated[np.ndarray, "image"]  # each one's row in the data set
    values: Annotated[np.ndarray, "image"]


Shards = Sequence[Shard]


@step
def images(view: View, shape: tuple[int, int], pad: bool) -> Shard:
    return Shard(index=view.index, values=np.array([framed(image, shape, pad) for image in view]))


def pieces(shards: Shards, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The index and values of the images in the mask `wanted`, a shard at a time."""
    for shard in shards:
        index = shard.index
        taken = wanted[index]
        if taken.any():
            yield index[taken], shard.values[taken]


def _joined(found: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([index for index, _ in found]), np.concatenate([v for _, v in found])


def gathered(
    shards: Shards, wanted: np.ndarray, reduce: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> np.ndarray:
    """`reduce` of the wanted images' values, in the data set's order."""
    found = [(index, reduce(values)) for index, values in pieces(shards, wanted)]
    if not found:
        return reduce(shards[0].values[:1])[:0]  # empty, but of the right shape
    index, values = _joined(found)
    return values[np.argsort(index)]


def pools(
    shards: Shards, wanted: np.ndarray, label: np.ndarray, size: int, rng: np.random.Generator
) -> Iterator[Pool]:
    """In shuffled batches of nearly equal size. Each shard has a cross-section of the data set."""
    order = rng.permutation(len(shards))
    for window in np.array_split(order, math.ceil(len(shards) / SHUFFLED_TOGETHER)):
        if found := list(pieces([shards[i] for i in window], wanted)):
            index, values = _joined(found)
            del found
            rows = np.array_split(rng.permutation(len(index)), math.ceil(len(index) / size))
            yield Pool(values, label[index], rows)
            del values  # before the next are read
