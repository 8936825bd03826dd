"""Do some features of the images, which aren't of the plant, give the label away?"""

from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np

from plantbench.checks.look_alikes import sets_in
from plantbench.checks.settings import AuditSettings
from plantbench.core.evaluation import Measured
from plantbench.core.graph import Graph
from plantbench.core.labels import Truth
from plantbench.core.split import Split, fold_of
from plantbench.core.verdict import EFFECT, Answer
from plantbench.core.words import interval, p_is
from plantbench.data.splits import NEVER_TESTED
from plantbench.plumbing.record import Record
from plantbench.stats.heads import FINE, Detail
from plantbench.stats.shortcut import permutation_test

LEAST_USABLE = 0.5  # of the images for any answer, and of each class's for a "no"
SEPARATE = 0.9  # the balanced accuracy from which classes count as apart
Doubt = Literal["second shots", "size"]


class Giveaway(Measured):
    """The fields that may be None are absent in format 1, whose test couldn't justify a "no"."""

    observed: float | None  # balanced accuracy, or None if there was too little to test
    shuffled: Annotated[np.ndarray, "shuffle"]
    answer: Answer | None = None
    p: float | None = None
    bounds: list[float] | None = None
    too_few_groups: bool | None = None  # to show a shortcut in every class
    doubt: Doubt | None = None  # what else may explain a low p

    def doubted(self, doubt: Doubt) -> Self:
        return replace(self, answer="unknown", doubt=doubt)


class Permutations(Record):
    count: int
    alpha: float
    seed: int
    own_split: Split | None = None  # the data set's, whose test images no fit may train on
    look_alikes: np.ndarray | None = None  # each image's set, if no groups were given

    def test(self, x: np.ndarray, usable: np.ndarray, truth: Truth, tail: float = 0.05) -> Giveaway:
        return self.retested(self.first_test(x, usable, truth, tail), x, usable, truth)

    def first_test(
        self,
        x: np.ndarray,
        usable: np.ndarray,
        truth: Truth,
        tail: float = 0.05,
        detail: Detail = FINE,
    ) -> Giveaway:
        """A "no" rests on the upper bound that leaves out this `tail`."""
        label, group = truth.label[usable], truth.group[usable]
        fold = fold_of([self.own_split])[usable] if self.own_split else None
        has_two_sides = len(set(group)) > 1 if fold is None else NEVER_TESTED in fold
        tested = label if fold is None else label[fold >= 0]
        if len(set(tested)) < 2 or not has_two_sides or usable.mean() < LEAST_USABLE:
            return Giveaway(measures={}, observed=None, shuffled=np.empty(0), answer="unknown")

        found = permutation_test(x[usable], label, group, self.count, self.seed, fold, detail)
        score = found.outcomes.score
        answer: Answer = "unknown"
        _, at_most = score.bounds(tail)
        share_of_class = np.bincount(truth.label, usable) / np.bincount(truth.label)
        too_few_groups = found.least_p > self.alpha or not found.outcomes.tries_every_class
        could_tell = not too_few_groups and share_of_class.min() >= LEAST_USABLE
        if found.p <= self.alpha:
            answer = "yes"
        elif could_tell and at_most < found.outcomes.chance + EFFECT:
            answer = "no"
        return Giveaway(
            measures={"shuffled_balanced_accuracy": found.shuffled.mean()},
            observed=score.value,
            shuffled=found.shuffled,
            answer=answer,
            p=found.p,
            bounds=list(score.bounds()),
            too_few_groups=too_few_groups,
        )

    def retested(
        self,
        found: Giveaway,
        x: np.ndarray,
        usable: np.ndarray,
        truth: Truth,
        detail: Detail = FINE,
    ) -> Giveaway:
        """A "yes" must also hold with look-alikes together, within an own split's training side."""
        if found.answer != "yes" or self.look_alikes is None:
            return found
        rows = usable & (self.own_split.train if self.own_split else True)
        label, sets = truth.label[rows], self.look_alikes[rows]
        if len(set(sets)) < 2:
            return found.doubted("second shots")
        again = permutation_test(x[rows], label, sets, self.count, self.seed, None, detail)
        return found.doubted("second shots") if again.p > self.alpha else found


def permutations_for(graph: Graph) -> Permutations:
    settings = graph.job.table(AuditSettings)
    sets = None if graph.dataset.has_groups else sets_in(graph).group
    seed = graph.seed("shuffles")
    return Permutations(settings.permutations, settings.alpha, seed, graph.own_split, sets)


def evidence(found: Giveaway, what: str, baseline: str = "shuffled labels give") -> str:
    """Of a test that could be made."""
    assert found.observed is not None
    p = found.measures["shortcut_p"] if found.p is None else found.p
    within = f" ({interval(*found.bounds)})" if found.bounds else ""
    return (
        f"a model that sees only {what} has a balanced accuracy of {found.observed:.1%}{within}, "
        f"where {baseline} {found.shuffled.mean():.1%} (p {p_is(p)})"
    )


def what_would_settle(found: Giveaway) -> str:
    if found.doubt == "second shots":
        return (
            "With look-alikes kept together that could be chance, so the cause may be several "
            "photographs of one plant. A `group` column would tell."
        )
    if found.doubt == "size":
        return (
            "But the images' sizes explain it too, as when each is cropped to its plant. "
            "Uncropped images would tell."
        )
    if found.too_few_groups:
        return (
            "With so few groups, even classes that are wholly separate can't be told from chance. "
            "More groups of each class, such as trays or plots, would tell."
        )
    return (
        f"That doesn't rule out {100 * EFFECT:.0f} points above chance in every class. More "
        "images, from more groups, would tell."
    )
