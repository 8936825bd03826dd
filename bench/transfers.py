"""Simulations of hold-outs and of graded labels, whose truth is known. `intervals.py` runs them."""

from functools import cache

import numpy as np
from sklearn.metrics import cohen_kappa_score

from plantbench.checks.transfer.steps import fall
from plantbench.core.evaluation import Evaluation
from plantbench.core.labels import Truth
from plantbench.core.target import Target
from plantbench.data.site_folds import site_folds
from plantbench.stats.heads import class_means, squared_distances
from plantbench.stats.ordered import absolute_error, weighted_kappa

Rng = np.random.Generator
IMAGES, FEATURES, EFFECT = 360, 6, 0.45


def at_sites(rng: Rng, site: np.ndarray, label: np.ndarray, spread: float) -> np.ndarray:
    """Features, in which each class looks a little different at each site."""
    own = rng.normal(0, spread, (site.max() + 1, 2, FEATURES))[site, label]
    return rng.normal(size=own.shape) + own + EFFECT * (2 * label[:, None] - 1)


def nearest_mean(x: np.ndarray, label: np.ndarray, new: np.ndarray) -> np.ndarray:
    return squared_distances(new, class_means(x, label, 2)).argmin(axis=1)


def cross_validated(x: np.ndarray, label: np.ndarray, fold: np.ndarray) -> Evaluation:
    predicted = np.empty_like(label)
    for test in (fold == number for number in np.unique(fold)):
        predicted[test] = nearest_mean(x[~test], label[~test], x[test])
    return Evaluation.stored_in({"fold_of": fold[None], "predicted": predicted[None]})


def held_out(rng: Rng, sites: int, spread: float) -> tuple[np.ndarray, Target, Evaluation]:
    image = np.arange(IMAGES)
    label, site = image % 2, image * sites // IMAGES
    x = at_sites(rng, site, label, spread)
    target = Target.stored_in({"label": label, "group": image, "site": site.astype(str)})
    return x, target, cross_validated(x, label, site_folds(label, image, target.site, 5, 0).fold)


def covers_a_new_site(rng: Rng, sites: int) -> bool:
    x, target, found = held_out(rng, sites, spread=0.6)
    low, high = found.outcomes(Truth(target.label, target.site), balanced=True).score.bounds()
    label = np.arange(4000) % 2
    new = at_sites(rng, np.arange(4000) // 2, label, spread=0.6)
    return low <= np.mean(nearest_mean(x, target.label, new) == label) <= high


def fall_is(rng: Rng, answer: str, sites: int) -> bool:
    """Where sites make no difference."""
    x, target, found = held_out(rng, sites, spread=0)
    usually = cross_validated(x, target.label, rng.permutation(IMAGES) % 5)
    return fall(target, found, Truth(target.label, target.group), usually).answer == answer


def answer_to_a_fall(rng: Rng, points: float) -> str:
    """From 90% on 600 images, to so much less on 150 others."""

    def tested(count: int, accuracy: float, folds: int) -> tuple[Truth, Evaluation]:
        label = np.arange(count) % 2
        predicted = np.where(rng.random(count) < accuracy, label, 1 - label)
        stored = {"fold_of": np.arange(count)[None] % folds, "predicted": predicted[None]}
        return Truth(label, np.arange(count)), Evaluation.stored_in(stored)

    there, found = tested(150, 0.9 - points / 100, folds=1)
    target = Target.stored_in(vars(there) | {"site": np.full(150, "")})
    return fall(target, found, *tested(600, 0.9, folds=5)).answer


def graded(rng: Rng, groups: int, size: int, noise: float) -> tuple[np.ndarray, ...]:
    """Grades from 0 to 4. Half of an error's variance is its group's."""
    group = np.repeat(np.arange(groups), size)
    truth = rng.integers(5, size=len(group))
    error = noise * (rng.normal(size=groups)[group] + rng.normal(size=len(group))) / 2**0.5
    return 1.0 * truth, np.clip(np.rint(truth + error), 0, 4)[None], group


@cache
def true_scores(noise: float) -> tuple[float, float]:
    truth, (named,), _ = graded(np.random.default_rng(1), 100_000, 1, noise)
    return np.abs(named - truth).mean(), cohen_kappa_score(truth, named, weights="quadratic")


def covers_grades(rng: Rng, groups: int, size: int, noise: float) -> float:
    """The share of the two intervals that do."""
    sample = graded(rng, groups, size, noise)
    pairs = zip([absolute_error(*sample), weighted_kappa(*sample)], true_scores(noise), strict=True)
    return np.mean([found.low <= truth <= found.high for found, truth in pairs])
