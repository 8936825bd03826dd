"""Scores for labels that are numbers, where a near miss is better than a far one.

`truth` has a value for each image, and `named` a row of those for each repeat, with NaN for an
image that it didn't test.
"""

from typing import NamedTuple

import numpy as np

from plantbench.stats.comparison import Mean, mean_over_groups


class Estimate(NamedTuple):
    value: float
    low: float  # of the 95% interval
    high: float


def _over_images(values: np.ndarray, group: np.ndarray) -> Mean:
    """Testing an image again earns no credit."""
    tested = ~np.isnan(values).all(axis=0)
    return mean_over_groups(np.nanmean(values[:, tested], axis=0), group[tested])


def _for_an_error(value: float, mean: Mean, least_error: float) -> Estimate:
    """Errors are skewed, so the interval is even on the scale of their root.

    Its upper end also allows for errors that so few groups may all have missed.
    """
    unseen = Mean(0, 0, mean.freedom).margin_of_hits * least_error
    reach = mean.margin / (2 * np.sqrt(value)) if value > 0 else 0
    low, high = max(0, np.sqrt(value) - reach) ** 2, (np.sqrt(value) + reach) ** 2
    return Estimate(value, low, value + float(np.hypot(high - value, unseen)))


def absolute_error(truth: np.ndarray, named: np.ndarray, group: np.ndarray) -> Estimate:
    mean = _over_images(np.abs(named - truth), group)
    return _for_an_error(mean.value, mean, min(np.diff(np.unique(truth)), default=1))


def weighted_kappa(truth: np.ndarray, named: np.ndarray, group: np.ndarray) -> Estimate:
    """Cohen's, with quadratic weights. Its interval is by the delta method."""
    true = np.where(np.isnan(named), np.nan, truth)
    of_truth = (true - np.nanmean(named)) ** 2 + np.nanvar(named)
    of_named = (named - np.nanmean(true)) ** 2 + np.nanvar(true)
    by_chance, squares = np.nanmean(of_truth), (named - true) ** 2
    if np.nanvar(true) == 0:
        return Estimate(np.nan, np.nan, np.nan)
    ratio = float(np.nanmean(squares) / by_chance)
    influence = _over_images((squares - ratio * (of_truth + of_named)) / by_chance, group)
    _, low, high = _for_an_error(ratio, influence, 1 / by_chance)
    return Estimate(1 - ratio, max(-1, 1 - high), 1 - low)
