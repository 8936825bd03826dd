"""Does a model follow something that is exchanged between images?

Any exchange costs accuracy by itself, so one between classes is judged against one within a class.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Annotated, Literal, NamedTuple

import numpy as np

from plantbench.checks.settings import AuditSettings
from plantbench.core.evaluation import Measured
from plantbench.core.graph import Graph
from plantbench.core.labels import Truth
from plantbench.core.model import Model
from plantbench.core.predictor import Predictor
from plantbench.core.verdict import Answer
from plantbench.core.words import ALPHA, p_text, percent, points
from plantbench.engine.result import Result
from plantbench.engine.task import Task, gpu_step
from plantbench.plumbing.record import Record
from plantbench.stats.outcomes import Outcomes, difference

LARGE_LOSS = 0.05  # of balanced accuracy. A "no" must rule out this much
Doubt = Literal["nothing to exchange", "any exchange harms", "too few"]
Images = Annotated[np.ndarray, "image row column colour"]


class Donors(Record):
    """For the images on one `side` of a split.

    A donor is on that side too, and in another group. If this side lacks one of either kind, as
    when a fold has one class, both come from among the `spare` images.
    """

    truth: Truth
    side: np.ndarray
    spare: np.ndarray
    count: int
    seed: int

    def chosen(self, usable: np.ndarray) -> Iterator[tuple[int, int, int]]:
        """At most `count` images, each with a donor of its own class and one of another."""
        rng, label, group = np.random.default_rng(self.seed), self.truth.label, self.truth.group
        either = self.side | self.spare
        for i in np.sort(rng.permutation(np.flatnonzero(self.side & usable))[: self.count]):
            same, apart = label == label[i], group != group[i]
            for pool in (self.side & apart, either & apart, either):
                alike, unlike = (np.flatnonzero(pool & usable & kind) for kind in (same, ~same))
                if len(alike) and len(unlike):
                    yield i, int(rng.choice(alike)), int(rng.choice(unlike))
                    break


def donors_for_tests(graph: Graph) -> list[Donors]:
    """For each fold."""
    count = math.ceil(graph.job.table(AuditSettings).swapped / graph.n_folds)
    return [
        Donors(graph.truth, fold.split.test, fold.split.train, count, graph.seed("swaps", number))
        for number, fold in enumerate(graph.folds())
    ]


class Exchanged(Result):
    index: Annotated[np.ndarray, "image"]
    original: Images
    within: Images  # with what a donor of its own class has
    between: Images  # with what one of another class has
    donors: Annotated[np.ndarray, "image kind"]  # of `within`, and of `between`

    def variants(self) -> list[np.ndarray]:
        return [self.original, self.within, self.between]


class SwapPredictions(Result):
    predicted: Annotated[np.ndarray, "variant image"]


class Following(Measured):
    """The fields that may be None are absent in format 1, whose test couldn't justify a "no"."""

    images: int
    answer: Answer | None = None
    doubt: Doubt | None = None


@gpu_step
def on_swaps(predictor: Predictor, made: Exchanged) -> SwapPredictions:
    variants, predicted = made.variants(), np.empty(0, dtype=int)
    if len(made.index):
        predicted = predictor.predict(chain.from_iterable(variants)).predicted
    return SwapPredictions(predicted=predicted.reshape(len(variants), len(made.index)))


def predicted_on(model: Model, name: str, made: Sequence[Task[Exchanged]]) -> list[np.ndarray]:
    """By each fold's fit, for that fold's images."""
    found = []
    for fold, each in zip(model.graph.folds(), made, strict=True):
        task = model.graph.task(on_swaps, fold.path(model.name, name), 2 * each.seconds)
        found.append(task(model.predictor(fold), each.result).result.predicted)
    return found


class Judgement(NamedTuple):
    answer: Answer
    doubt: Doubt | None
    accuracies: list[float]  # balanced, for each variant
    loss: float
    margin: float
    p: float  # one-sided
    follows: float  # the share of images that get their donor's class


def _variance_of_donors(variants: list[Outcomes], donor_groups: np.ndarray) -> float:
    """What it adds to the loss's variance that many images draw on the same few donors."""
    residuals = []
    for sign, outcomes in zip((1, -1), variants, strict=True):
        (weight,), (earned,), label = outcomes.weights, outcomes.earned, outcomes.label
        recall = np.bincount(label, earned)[label] / np.bincount(label, weight)[label]
        residuals.append(sign * (earned - weight * recall))
    _, member = np.unique(donor_groups, return_inverse=True)
    together = np.bincount(member.ravel(), np.ravel(residuals))
    return max(0, float(together @ together - np.square(residuals).sum()))


def judged(
    made: Sequence[Exchanged], predicted: Sequence[np.ndarray], truth: Truth, alpha: float
) -> Judgement | None:
    """None if there is too little to judge."""
    index, named = np.concatenate([each.index for each in made]), np.hstack(predicted)
    label, group = truth.label[index], truth.group[index]
    if len(set(label)) < 2:
        return None
    # As one test set, since each image is compared with itself under one fit.
    fold = np.zeros((1, len(index)), dtype=int)
    variants = [Outcomes(label, group, fold, row[None], balanced=True) for row in named]
    original, within, between, *_ = variants
    alike, unlike = np.concatenate([each.donors for each in made]).T
    shared = _variance_of_donors([within, between], truth.group[[alike, unlike]])
    loss, harm = difference(within, between, shared), difference(original, within)
    at_least, _ = original.score.bounds(ALPHA)
    p = loss.p / 2 if loss.value > 0 else 1 - loss.p / 2

    answer: Answer = "unknown"
    doubt: Doubt | None = None
    if p <= alpha and at_least > original.chance:  # a model that guesses has learned no shortcut
        answer = "yes"
    elif harm.p < ALPHA and harm.value > (original.score.value - original.chance) / 2:
        doubt = "any exchange harms"
    elif loss.value + loss.margin < LARGE_LOSS:
        answer = "no"
    else:
        doubt = "too few"
    follows = np.mean(between.predicted == truth.label[unlike])
    accuracies = [each.score.value for each in variants]
    return Judgement(answer, doubt, accuracies, loss.value, loss.margin, p, float(follows))


def table_row(title: str, found: dict[str, float], accuracies: list[str], kind: str) -> list[str]:
    """From measures, among which are KIND_loss, KIND_loss_margin and KIND_p."""
    loss = points(found[f"{kind}_loss"], found[f"{kind}_loss_margin"])
    return [title, *(percent(found[name]) for name in accuracies), loss, p_text(found[f"{kind}_p"])]
