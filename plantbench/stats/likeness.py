"""Which images look alike, and which look like none of a set."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from plantbench.data.neighbours import nearest, neighbours
from plantbench.stats.heads import squared_distances

DIMENSIONS, WHITENED = 128, 0.65  # the power of each axis's spread that is divided out
NEIGHBOURS, CELL = 5, 8192
TOGETHER, LEAST_SETS = 6, 20  # groups in a set of look-alikes, unless that leaves too few sets
MOST_EXAMPLES = 5000
FALSE_ALARMS = 0.03


def directions(x: np.ndarray) -> np.ndarray:
    """Unit vectors in which small differences, such as one leaf's own, count for more."""
    x = x - x.mean(axis=0)
    variances, axes = np.linalg.eigh(x.T @ x)
    spread = np.sqrt(np.maximum(variances[-DIMENSIONS:], 1e-6 * variances[-1] + 1e-12))
    z = x @ axes[:, -DIMENSIONS:] / spread**WHITENED
    return z / np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1e-12)


def look_alikes(points: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Larger groups. The closest images are joined first, while their sets stay small."""
    names, member = np.unique(group, return_inverse=True)
    sets, most = DisjointSet(range(len(names))), np.clip(len(names) // LEAST_SETS, 2, TOGETHER)
    places, distances = neighbours(points, NEIGHBOURS, CELL)
    closest_first = np.argsort(distances, axis=None, kind="stable")[: np.isfinite(distances).sum()]
    for a, b in zip(
        member[closest_first // NEIGHBOURS], member[places.flat[closest_first]], strict=True
    ):
        if sets.subset_size(a) + sets.subset_size(b) <= most:
            sets.merge(a, b)
    return np.array([sets[each] for each in member])


def closest_to(points: np.ndarray, chosen: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Of those `among`, a mask of the nearest to each of the `chosen`."""
    places, _ = nearest(points[chosen], points[among], 1)
    return np.isin(np.arange(len(points)), np.flatnonzero(among)[places])


def side_by_side(kinds: Sequence[np.ndarray]) -> np.ndarray:
    """Several kinds of features as one, each counting the same."""
    return np.hstack([directions(x) for x in kinds]).astype(np.float32)


class Familiar(NamedTuple):
    """An image is strange if it is further from all examples than nearly all new ones would be."""

    scale: np.ndarray
    examples: np.ndarray
    limit: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, group: np.ndarray) -> Self:
        rows = np.random.default_rng(0).permutation(len(x))[:MOST_EXAMPLES]
        variances = x[rows].var(axis=0)
        scale = np.sqrt(variances + 0.1 * variances.mean() + 1e-12)
        examples = (x[rows] / scale).astype(np.float32)
        _, group = np.unique(group[rows], return_inverse=True)
        squares = squared_distances(examples, examples)
        squares[group[:, None] == group] = np.inf
        # The second nearest, since the nearest may be another shot of the same plant.
        as_if_new = np.sqrt(np.partition(squares, 1, axis=1)[:, 1])
        rank = min(len(rows), math.ceil((1 - FALSE_ALARMS) * (len(rows) + 1)))
        return cls(scale, examples, np.array(np.sort(as_if_new)[rank - 1]))

    def is_strange(self, x: np.ndarray) -> np.ndarray:
        return nearest(x / self.scale, self.examples, 1)[1][:, 0] > self.limit
