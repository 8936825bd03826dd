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
MOST_EXAMPLES = 5000
FALSE_ALARMS = 0.02
MOST_SHOTS = 5  # of one plant, that may lie in no common group


def directions(x: np.ndarray) -> np.ndarray:
    """Unit vectors in which small differences, such as one leaf's own, count for more."""
    x = x - x.mean(axis=0)
    variances, axes = np.linalg.eigh(x.T @ x)
    spread = np.sqrt(np.maximum(variances[-DIMENSIONS:], 1e-6 * variances[-1] + 1e-12))
    z = x @ axes[:, -DIMENSIONS:] / spread**WHITENED
    return z / np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1e-12)


def look_alikes(points: np.ndarray, group: np.ndarray, largest: np.ndarray) -> np.ndarray:
    """Larger groups. The closest images are joined first, while their sets stay small.

    `largest` is, for each image, the most groups that its set may have.
    """
    names, member = np.unique(group, return_inverse=True)
    sets, room = DisjointSet(range(len(names))), np.full(len(names), largest.max())
    np.minimum.at(room, member, largest)
    places, distances = neighbours(points, NEIGHBOURS, CELL)
    closest_first = np.argsort(distances, axis=None, kind="stable")[: np.isfinite(distances).sum()]
    for link in closest_first:
        a, b = sets[member[link // NEIGHBOURS]], sets[member[places.flat[link]]]
        most = min(room[a], room[b])
        if sets.subset_size(a) + sets.subset_size(b) <= most:
            sets.merge(a, b)
            room[sets[a]] = most
    return np.array([sets[each] for each in member])


def side_by_side(kinds: Sequence[np.ndarray]) -> np.ndarray:
    """Several kinds of features as one, each counting the same."""
    return np.hstack([directions(x) for x in kinds]).astype(np.float32)


class Familiar(NamedTuple):
    """An image is strange if it is further from the examples than nearly all new ones would be."""

    scale: np.ndarray
    examples: np.ndarray
    rank: np.ndarray  # of the example whose distance counts: 1 for the nearest
    limit: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray, group: np.ndarray, is_sure: bool) -> Self:
        """Unless the groups are sure, an image's nearest may be other shots of its plant."""
        rows = np.random.default_rng(0).permutation(len(x))[:MOST_EXAMPLES]
        variances = x[rows].var(axis=0)
        scale = np.sqrt(variances + variances.mean() + 1e-12)
        examples = (x[rows] / scale).astype(np.float32)
        _, group = np.unique(group[rows], return_inverse=True)
        squares = squared_distances(examples, examples)
        squares[group[:, None] == group] = np.inf
        others = np.isfinite(squares).sum(axis=1).min()
        rank = 1 if is_sure else int(np.clip(others // 4, 1, MOST_SHOTS))
        place = 0 if is_sure else min(rank, others - 1)  # one further, for an example's own shots
        as_if_new = np.sort(np.sqrt(np.partition(squares, place, axis=1)[:, place]))
        passing = min(len(rows), math.ceil((1 - FALSE_ALARMS) * (len(rows) + 1)))
        return cls(scale, examples, np.array(rank), np.array(as_if_new[passing - 1]))

    def is_strange(self, x: np.ndarray) -> np.ndarray:
        _, distances = nearest(x / self.scale, self.examples, int(self.rank))
        return distances[:, -1] > self.limit
