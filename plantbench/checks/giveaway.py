"""Do some features of the images, which aren't of the plant, give the label away?"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from plantbench.checks.settings import AuditSettings
from plantbench.core.evaluation import Measured
from plantbench.core.graph import Graph
from plantbench.core.labels import Truth
from plantbench.core.split import Split, fold_of
from plantbench.core.verdict import EFFECT, Answer
from plantbench.core.words import interval, p_is
from plantbench.plumbing.record import Record
from plantbench.stats.shortcut import permutation_test

LEAST_USABLE = 0.5  # of the images for any answer, and of each class's for a "no"


class Giveaway(Measured):
    """The fields that may be None are absent in format 1, whose test couldn't justify a "no"."""

    observed: float | None  # balanced accuracy, or None if there was too little to test
    shuffled: Annotated[np.ndarray, "shuffle"]
    answer: Answer | None = None
    p: float | None = None
    bounds: list[float] | None = None
    too_few_groups: bool | None = None  # for any result to be significant


class Permutations(Record):
    count: int
    alpha: float
    seed: int
    own_split: Sequence[Split] = ()  # the data set's, whose test images no fit may train on

    def test(self, x: np.ndarray, usable: np.ndarray, truth: Truth) -> Giveaway:
        label, group = truth.label[usable], truth.group[usable]
        fold = fold_of(self.own_split)[usable] if self.own_split else None
        has_two_sides = len(set(group)) > 1 if fold is None else {-1, 0} <= set(fold)
        if len(set(label)) < 2 or not has_two_sides or usable.mean() < LEAST_USABLE:
            return Giveaway(measures={}, observed=None, shuffled=np.empty(0), answer="unknown")

        found = permutation_test(x[usable], label, group, self.count, self.seed, fold)
        score = found.outcomes.score
        answer: Answer = "unknown"
        _, at_most = score.bounds(0.05)
        share_of_class = np.bincount(truth.label, usable) / np.bincount(truth.label)
        if found.p <= self.alpha:
            answer = "yes"
        elif at_most < found.outcomes.chance + EFFECT and share_of_class.min() >= LEAST_USABLE:
            answer = "no"
        return Giveaway(
            measures={"shuffled_balanced_accuracy": found.shuffled.mean()},
            observed=score.value,
            shuffled=found.shuffled,
            answer=answer,
            p=found.p,
            bounds=list(score.bounds()),
            too_few_groups=found.least_p > self.alpha,
        )


def permutations_for(graph: Graph) -> Permutations:
    settings = graph.job.table(AuditSettings)
    own_split = [fold.split for fold in graph.folds()] if graph.has_own_split else []
    return Permutations(settings.permutations, settings.alpha, graph.seed("shuffles"), own_split)


def evidence(found: Giveaway, what: str) -> str:
    """Of a test that could be made."""
    assert found.observed is not None
    p = found.measures["shortcut_p"] if found.p is None else found.p
    within = f" ({interval(*found.bounds)})" if found.bounds else ""
    return (
        f"a model that sees only {what} has a balanced accuracy of {found.observed:.1%}{within}, "
        f"where shuffled labels give {found.shuffled.mean():.1%} (p {p_is(p)})"
    )


def what_would_settle(found: Giveaway) -> str:
    if found.too_few_groups:
        return (
            "With so few groups, even classes that are wholly separate could be chance. More "
            "groups of each class, such as trays or plots, would tell."
        )
    return (
        f"That doesn't rule out {100 * EFFECT:.0f} points above chance in every class. More "
        "images, from more groups, would tell."
    )
