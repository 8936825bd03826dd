"""Which model size to use, and which of its features."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from plantbench.stats.spearman import Test


def first_good_enough(scores: Sequence[float], share: float) -> int:
    """The first score above `share` of the way from the worst to the best."""
    values = np.asarray(scores)
    return int(
        np.argmax((values - values.min() > share * np.ptp(values)) | (values == values.max()))
    )


def relevance_cut(relevance: np.ndarray) -> np.ndarray:
    """The dimensions, in their own order, that come before the sorted relevance first levels off.

    It levels off at the first dimension whose drop from the one before is below the median drop.
    """
    order = np.argsort(-relevance, kind="stable")
    drops = -np.diff(relevance[order])
    level = np.flatnonzero(drops < np.median(drops)) if len(drops) else drops
    return np.sort(order[: level[0] + 1] if len(level) else order)


class Selection(NamedTuple):
    kept: np.ndarray  # column numbers
    rho: np.ndarray  # for each column
    p: np.ndarray
    none_passed: bool  # then `kept` is the strongest column alone


def spearman_selection(
    features: np.ndarray, labels: np.ndarray, alpha: float, test: Callable[..., Test]
) -> Selection:
    """The columns related to the label at p < alpha.

    More than two classes have no order, so each is tested against the rest, and the strongest
    result is Bonferroni-corrected for their number.
    """
    classes = np.unique(labels)
    targets = [labels == each for each in (classes[1:] if len(classes) == 2 else classes)]
    results = np.array([[test(column, target) for target in targets] for column in features.T])
    rho, p = np.nan_to_num(results[..., 0]), np.nan_to_num(results[..., 1], nan=1)
    rho = rho[range(len(rho)), np.abs(rho).argmax(1)]
    p = np.minimum(1, p.min(1) * len(targets))
    passed = np.flatnonzero(p < alpha)
    # p can be exactly 0, so strength is judged by |ρ|.
    return Selection(passed if len(passed) else np.abs(rho).argmax()[None], rho, p, not len(passed))
