"""The three computations that the paper does in R, from either engine."""

from collections.abc import Callable
from typing import NamedTuple

from plantbench.models import svm
from plantbench.r import bridge
from plantbench.stats.comparison import mcnemar_test
from plantbench.stats.spearman import Test, spearman_test


class Engine(NamedTuple):
    spearman: Callable[..., Test]
    svm: Callable[..., svm.Prediction]
    mcnemar: Callable[..., Test]


ENGINES = {
    "python": Engine(spearman_test, svm.predict, mcnemar_test),
    "r": Engine(bridge.spearman_test, bridge.predict, bridge.mcnemar_test),
}
