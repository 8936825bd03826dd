"""What one model got right, and how sure its score, its lead or its being the best is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtr, ndtri, stdtrit

from plantbench.data.splits import sides
from plantbench.stats.intervals import Share, weighted_share

# Folds train on each other's test images, so their errors go together (Bates et al. 2024), and
# the more so the more a model guesses. These add to the variance, in proportion to it.
OVERLAP_OF_IMAGES, OVERLAP_OF_GROUPS, OVERLAP_OF_LEADS = 0.5, 1.5, 0.3
UNEVEN = 0.01  # the p below which folds differ by more than their test images explain
RESAMPLES, MOST_UNITS = 1000, 2000


@dataclass(frozen=True)
class Outcomes:
    label: np.ndarray
    group: np.ndarray
    fold: np.ndarray  # (repeats, images), and negative for an image that wasn't tested
    predicted: np.ndarray  # (repeats, images)
    balanced: bool  # whether each class counts the same, or each image

    @cached_property
    def weights(self) -> np.ndarray:
        """(repeats, images), adding up to 1 in each repeat."""
        weights = (self.fold >= 0).astype(float)
        for row in weights if self.balanced else ():
            row /= np.maximum(np.bincount(self.label, row), 1)[self.label]
        return weights / weights.sum(axis=1, keepdims=True)

    @cached_property
    def earned(self) -> np.ndarray:
        """Each image's part of a repeat's score."""
        return self.weights * (self.predicted == self.label)

    @property
    def is_cross_validated(self) -> bool:
        """Whether any image is tested in one fit and trained on in another."""
        tested = self.fold >= 0
        return bool(self.fold.max() > 0 or (tested != tested[0]).any())

    @property
    def classes_tried(self) -> np.ndarray:
        """Those that are tested, and only by fits that learned them."""
        splits = [sides(row, number) for row in self.fold for number in range(row.max() + 1)]
        unlearned = [np.setdiff1d(self.label[test], self.label[train]) for train, test in splits]
        return np.setdiff1d(self.label[(self.fold >= 0).any(axis=0)], np.concatenate(unlearned))

    @property
    def tries_every_class(self) -> bool:
        """If not, a low score proves nothing."""
        return len(self.classes_tried) == len(np.unique(self.label))

    @property
    def chance(self) -> float:
        """The best score that ignores the image."""
        return float(np.mean([np.bincount(self.label, row).max() for row in self.weights]))

    def with_training_luck(self, variance: float, earned: np.ndarray) -> float:
        """The variance of a sum of `earned`, or that between the fits if it is clearly larger."""
        repeats, folds = len(self.fold), self.fold.max() + 1
        if repeats * folds == 1:
            return variance
        fit = (self.fold + folds * np.arange(repeats)[:, None])[self.fold >= 0]
        weight, own = (np.bincount(fit, each[self.fold >= 0]) for each in (self.weights, earned))
        freedom = len(own) - 1
        between = np.sum((own - weight * own.sum() / repeats) ** 2) * folds / freedom
        if between <= variance * chdtri(freedom, UNEVEN) / freedom:
            return variance
        return max(variance, between / repeats * (stdtrit(freedom, 0.975) / ndtri(0.975)) ** 2)

    @cached_property
    def score(self) -> Share:
        """Testing an image again earns no credit."""
        weight, earned = self.weights.mean(axis=0), self.earned.mean(axis=0)
        tested = weight > 0
        value, images = weighted_share(
            earned[tested] / weight[tested], weight[tested], self.group[tested]
        )
        spread = value * (1 - value)
        if images == 0 or spread < 1e-12:
            return Share(value, images)
        if self.is_cross_validated:
            of_images = min(1, images * (weight @ weight))  # the share of the variance
            overlap = of_images * OVERLAP_OF_IMAGES + (1 - of_images) * OVERLAP_OF_GROUPS
            images /= 1 + 4 * spread * overlap
        return Share(value, spread / self.with_training_luck(spread / images, self.earned))

    def score_among(self, chosen: np.ndarray) -> Share:
        """Of these images, some of which must have been tested."""
        fold = np.where(chosen, self.fold, -1)
        fold, predicted = (each[(fold >= 0).any(axis=1)] for each in (fold, self.predicted))
        for row in fold:  # a fold may have none of them
            row[row >= 0] = np.unique(row[row >= 0], return_inverse=True)[1]
        return replace(self, fold=fold, predicted=predicted).score


class Difference(NamedTuple):
    value: float
    margin: float  # of the 95% interval
    p: float  # two-sided


def difference(a: Outcomes, b: Outcomes, more_variance: float = 0) -> Difference:
    """Of two models on the same splits: McNemar's test, on each group's net gain.

    With single images and one test set, it is the plain test with its continuity correction.
    """
    _, member = np.unique(a.group, return_inverse=True)
    gains = np.array([np.bincount(member, row) for row in a.earned - b.earned])
    value, one_image = float(gains.sum(axis=1).mean()), float(np.median(a.weights[a.weights > 0]))
    variance = max(np.square(gains).sum(axis=1).mean(), one_image**2) + more_variance
    if a.is_cross_validated:
        variance *= 1 + OVERLAP_OF_LEADS
    error = np.sqrt(a.with_training_luck(variance, a.earned - b.earned))
    p = 2 * ndtr(-max(abs(value) - one_image, 0) / error)
    return Difference(value, float(ndtri(0.975) * error + one_image), float(p))


def optimism(candidates: Sequence[Outcomes]) -> float:
    """How far the best score is too high for having been picked as the best.

    The best on a bootstrap sample of the groups is scored on the others (Tsamardinos et al. 2018).
    """
    rng, (_, member) = np.random.default_rng(0), np.unique(candidates[0].group, return_inverse=True)
    unit = rng.permutation(member.max() + 1)[member] % MOST_UNITS  # bounds the cost
    weight = np.bincount(unit, candidates[0].weights.mean(axis=0))
    earned = np.array([np.bincount(unit, each.earned.mean(axis=0)) for each in candidates])
    earned, weight = earned[:, weight > 0], weight[weight > 0]
    drawn = rng.multinomial(len(weight), np.full(len(weight), 1 / len(weight)), RESAMPLES)
    chosen, left_out = np.argmax(drawn @ earned.T, axis=1), drawn == 0
    best = earned[earned.sum(axis=1).argmax()]
    shortfall = np.sum((best - earned[chosen]) * left_out)
    return max(0, float(shortfall / max(np.sum(left_out * weight), 1e-300)))
