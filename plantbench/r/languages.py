"""The three computations that the paper does in R, in either language."""

from collections.abc import Callable
from typing import NamedTuple

from plantbench.r import bridge
from plantbench.stats import svm
from plantbench.stats.comparison import mcnemar_test
from plantbench.stats.spearman import Test, spearman_test


class Language(NamedTuple):
    spearman: Callable[..., Test]
    svm: Callable[..., svm.Prediction]
    mcnemar: Callable[..., Test]


LANGUAGES = {
    "python": Language(spearman_test, svm.predict, mcnemar_test),
    "r": Language(bridge.spearman_test, bridge.predict, bridge.mcnemar_test),
}
