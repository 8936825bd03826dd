"""Intervals for a share of images that hold with few images, few groups and scores near 100%.

They are Clopper and Pearson's on the effective number of images (Korn and Graubard 1998).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, betaln, expit, softmax

CORRELATIONS = np.linspace(0.005, 0.995, 34)
SHARES = expit(np.linspace(-7, 7, 57))


class Share(NamedTuple):
    """A share of hits, and how many independent images it is worth."""

    value: float
    images: float

    def bounds(self, tail: float = 0.025) -> tuple[float, float]:
        """The truth lies below the first, or above the second, each with at most this chance."""
        hits, misses = self.images * self.value, self.images * (1 - self.value)
        low = betaincinv(hits, misses + 1, tail) if hits > 1e-9 else 0
        high = betaincinv(hits + 1, misses, 1 - tail) if misses > 1e-9 else 1
        return float(low), float(high)


def likely_correlation(sizes: np.ndarray, hits: np.ndarray) -> float:
    """Within groups: its posterior mean, if the hits are beta-binomial.

    A few groups with few misses say little about it, and then it is near a third. The usual
    estimate would be zero there, which is why the usual intervals are too narrow.
    """
    kinds, counts = np.unique(np.column_stack([sizes, hits.round(1)]), axis=0, return_counts=True)
    size, hit = kinds.T
    weight = (1 / CORRELATIONS - 1)[:, None, None]
    a, b = weight * SHARES[:, None], weight * (1 - SHARES[:, None])
    likelihood = (betaln(a + hit, b + size - hit) - betaln(a, b)) @ counts
    prior = np.log(np.outer(1 - CORRELATIONS, np.sqrt(SHARES * (1 - SHARES))))
    return float(softmax(likelihood + prior).sum(axis=1) @ CORRELATIONS)


def weighted_share(hit: np.ndarray, weight: np.ndarray, group: np.ndarray) -> Share:
    """Each image has a `hit` from 0 to 1, and the weights add up to 1."""
    _, member = np.unique(group, return_inverse=True)
    value, of_group = float(np.clip(weight @ hit, 0, 1)), np.bincount(member, weight)
    if len(of_group) == 1:  # which says nothing about other groups
        return Share(value, 0)
    alone, together = weight @ weight, of_group @ of_group
    correlation = likely_correlation(np.bincount(member), np.bincount(member, hit))
    images = 1 / ((1 - correlation) * alone + correlation * together)

    # Large groups may differ more than that model allows.
    variance = np.sum(np.bincount(member, weight * (hit - value)) ** 2 / (1 - of_group))
    if variance > 1e-18:
        images = min(images, max(value * (1 - value) / variance, 1 / together))
    return Share(value, images)


def fall_between(before: Share, after: Share, tail: float = 0.025) -> tuple[float, float]:
    """The bounds of their difference, from those of each (Newcombe 1998).

    It takes them to be independent, which is on the safe side if they share images.
    """
    (low, high), (after_low, after_high) = before.bounds(tail), after.bounds(tail)
    fall = before.value - after.value
    return (
        fall - float(np.hypot(before.value - low, after_high - after.value)),
        fall + float(np.hypot(high - before.value, after.value - after_low)),
    )
