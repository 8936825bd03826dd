"""Whether two classifiers differ, and how sure a mean over groups is."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, stdtrit

from plantbench.errors import InputError
from plantbench.stats.spearman import Test


def discordant_counts(truth: ArrayLike, a: ArrayLike, b: ArrayLike) -> tuple[int, int]:
    """How many samples only `a` gets right, and how many only `b`."""
    truth, a, b = np.asarray(truth), np.asarray(a), np.asarray(b)
    if not truth.shape == a.shape == b.shape:
        raise InputError(f"the labels differ in shape: {truth.shape}, {a.shape} and {b.shape}")
    return int(np.sum((a == truth) & (b != truth))), int(np.sum((a != truth) & (b == truth)))


def mcnemar_test(
    truth: ArrayLike, a: ArrayLike, b: ArrayLike, groups: ArrayLike | None = None
) -> Test:
    """McNemar's test of equal error rates, as R's `mcnemar.test` with continuity correction.

    As in R, it is NaN if the two are right on exactly the same samples. With `groups`, the samples
    of one needn't be independent.
    """
    only_a, only_b = discordant_counts(truth, a, b)
    if only_a + only_b == 0:
        return Test(np.nan, np.nan)
    variance = float(only_a + only_b)
    if groups is not None:
        if np.shape(groups) != np.shape(truth):
            raise InputError(f"there are {np.size(groups)} groups for {np.size(truth)} labels")
        gain = np.equal(a, truth).astype(int) - np.equal(b, truth)
        _, member = np.unique(groups, return_inverse=True)
        variance = max(1, np.square(np.bincount(member.ravel(), gain.ravel())).sum())
    statistic = max(abs(only_a - only_b) - 1, 0) ** 2 / variance
    return Test(statistic, float(chdtrc(1, statistic)))


class Mean(NamedTuple):
    value: float
    error: float  # standard
    freedom: int  # degrees of

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval."""
        return float(stdtrit(self.freedom, 0.975)) * self.error

    @property
    def margin_of_hits(self) -> float:
        """For hits and misses. It is never less than the share that so many groups may all miss."""
        return max(self.margin, 1 - 0.025 ** (1 / (self.freedom + 1)))


def mean_over_groups(values: np.ndarray, groups: np.ndarray) -> Mean:
    """Of one value for each image, where those of a group aren't independent."""
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], values - values.mean())
    if len(sums) == 1:  # which says nothing about other groups
        return Mean(float(values.mean()), 1.0, 1)
    error = np.sqrt(len(sums) / (len(sums) - 1) * (sums**2).sum()) / len(values)
    return Mean(float(values.mean()), float(error), len(sums) - 1)


def holm(p: np.ndarray) -> np.ndarray:
    """p-values adjusted for their number, holding the family-wise rate."""
    order = np.argsort(p)
    stepped = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(1, stepped)[np.argsort(order)]
