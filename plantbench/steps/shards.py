"""Reading arrays that are stored in shards, so that no worker has to hold a whole data set.

A shard has the `index` of its images in the data set, and their `values`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

Shards = Sequence[Mapping[str, Any]]
SHUFFLED_TOGETHER = 4  # shards


def parts(shards: Shards, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The index and values of the images in the mask `wanted`, a shard at a time."""
    for shard in shards:
        index = shard["index"]
        if (taken := wanted[index]).any():
            yield index[taken], shard["values"][taken]


def gathered(
    shards: Shards, wanted: np.ndarray, reduce: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> np.ndarray:
    """`reduce` of the wanted images' values, in the data set's order."""
    found = [(index, reduce(values)) for index, values in parts(shards, wanted)]
    if not found:
        return reduce(shards[0]["values"][:1])[:0]
    index, values = map(np.concatenate, zip(*found, strict=True))
    return values[np.argsort(index)]


def batches(
    shards: Shards, wanted: np.ndarray, label: np.ndarray, size: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Shuffled, and of nearly equal size. Each shard has a cross-section of the data set."""
    order = rng.permutation(len(shards))
    for window in np.array_split(order, -(-len(shards) // SHUFFLED_TOGETHER)):
        if found := list(parts([shards[i] for i in window], wanted)):
            index, values = map(np.concatenate, zip(*found, strict=True))
            del found
            for rows in np.array_split(rng.permutation(len(index)), -(-len(index) // size)):
                yield values[rows], label[index[rows]]
            del values  # before the next are read
