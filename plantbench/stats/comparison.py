"""Whether two classifiers differ, and how sure a mean over folds is."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from plantbench.errors import InputError
from plantbench.stats.spearman import Test


def discordant_counts(truth: ArrayLike, a: ArrayLike, b: ArrayLike) -> tuple[int, int]:
    """How many samples only `a` gets right, and how many only `b`."""
    truth, a, b = np.asarray(truth), np.asarray(a), np.asarray(b)
    if not truth.shape == a.shape == b.shape:
        raise InputError(f"the labels differ in shape: {truth.shape}, {a.shape} and {b.shape}")
    return int(np.sum((a == truth) & (b != truth))), int(np.sum((a != truth) & (b == truth)))


def mcnemar_test(truth: ArrayLike, a: ArrayLike, b: ArrayLike) -> Test:
    """McNemar's test of equal error rates, as R's `mcnemar.test` with continuity correction.

    As in R, it is NaN if the two are right on exactly the same samples.
    """
    only_a, only_b = discordant_counts(truth, a, b)
    if only_a + only_b == 0:
        return Test(np.nan, np.nan)
    statistic = max(abs(only_a - only_b) - 1, 0) ** 2 / (only_a + only_b)
    return Test(statistic, float(stats.chi2.sf(statistic, 1)))


def corrected_error(scores: np.ndarray) -> float:
    """Standard error of the mean of (repeats, folds) scores, whose training sets overlap.

    From Nadeau and Bengio 2003.
    """
    return float(np.sqrt((1 / scores.size + 1 / (scores.shape[1] - 1)) * scores.var(ddof=1)))


def margin_of_error(scores: np.ndarray) -> float:
    """Half the width of the corrected 95% interval."""
    return float(stats.t.ppf(0.975, scores.size - 1)) * corrected_error(scores)


def corrected_t_test(differences: np.ndarray) -> Test:
    """Two-sided test that (repeats, folds) paired differences have mean zero."""
    if not differences.any():
        return Test(0.0, 1.0)
    with np.errstate(divide="ignore"):
        t = float(differences.mean() / np.float64(corrected_error(differences)))
    return Test(t, float(2 * stats.t.sf(abs(t), differences.size - 1)))


def holm(p: np.ndarray) -> np.ndarray:
    """p-values adjusted for their number, holding the family-wise rate."""
    order = np.argsort(p)
    stepped = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(1, stepped)[np.argsort(order)]
