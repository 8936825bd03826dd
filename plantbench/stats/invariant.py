"""A linear discriminant that ignores what differs between views of one image, and between sites.

Features are (images, views, F), and the first view is the image as it is. To the spread within
classes it adds a multiple of the spread within images, so that a direction in which a mere change
of background moves an image gets little weight (as in Heinze-Deml and Meinshausen 2021).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve

from plantbench.stats.heads import (
    Discriminant,
    calibration,
    calibration_with_shares,
    class_means,
    inner_splits,
    log_shares,
    standardiser,
    unseen,
)

SHRINKAGES = (0.1, 0.3, 1, 3)  # times the mean variance
SITE_STRENGTH = 4
SMALL_CELL = 5  # images of a class at a site, with which it gets half of a large one's weight
MOST_FEATURES = 2048


class Recipe(NamedTuple):
    views: tuple[int, ...]
    strength: float  # the multiple of the spread between them


class Examples(NamedTuple):
    x: np.ndarray
    label: np.ndarray
    site: np.ndarray  # all the same, if none are known

    def rows(self, chosen: np.ndarray) -> "Examples":
        return Examples(self.x[chosen], self.label[chosen], self.site[chosen])

    @property
    def cell(self) -> np.ndarray:
        """Each image's class and site, as one number."""
        return np.unique(np.c_[self.label, self.site], axis=0, return_inverse=True)[1]

    @property
    def weights(self) -> np.ndarray:
        """Each class counts the same, and within it each site. They add up to 1."""
        weights = 1 / (np.bincount(cell := self.cell)[cell] + SMALL_CELL)
        return weights / np.bincount(self.label, weights)[self.label] / len(set(self.label))


def _scatter(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weighted = (rows * np.sqrt(weights)[:, None]).astype(np.float32)
    return (weighted.T @ weighted).astype(np.float64)


def _fits(known: Examples, recipes: Sequence[Recipe], n_classes: int) -> Iterator[Discriminant]:
    """For each recipe, and within that for each shrinkage. Those with equal views are adjacent."""
    label, cell, weights, made_for = known.label, known.cell, known.weights, None
    for views, strength in recipes:
        if views != made_for:
            x, made_for = known.x[:, views], views
            centre, scale = standardiser(x.reshape(-1, x.shape[-1]))
            image = (z := (x - centre) / scale).mean(axis=1)
            means = class_means(image, label, n_classes, weights)
            at_site = class_means(image, cell, cell.max() + 1, weights)[cell]
            within = _scatter(image - means[label], weights)
            if len(set(known.site)) > 1:
                within += SITE_STRENGTH * _scatter(at_site - means[label], weights)
            changes = (z - image[:, None]).reshape(-1, z.shape[-1])
            of_views = _scatter(changes, np.repeat(weights / len(views), len(views)))
            typical = max(np.trace(within + of_views) / len(within), 1e-6)
        for shrinkage in SHRINKAGES:
            spread = within + strength * of_views + shrinkage * typical * np.eye(len(within))
            direction = solve(spread, means.T, assume_a="pos", check_finite=False).T
            bias = unseen(label, n_classes) - (direction * (means / 2 + centre / scale)).sum(axis=1)
            yield Discriminant((direction / scale).T, bias)


def fit_invariant(
    known: Examples,
    group: np.ndarray,
    n_classes: int,
    seed: int,
    recipes: Sequence[Recipe],
    judged_on: Sequence[int],
) -> tuple[Discriminant, Recipe]:
    """With the recipe that has the least log loss on those views of held-out images."""
    if known.x.shape[-1] > MOST_FEATURES:
        *_, axes = np.linalg.svd(known.x.mean(axis=1), full_matrices=False)
        axes = axes[:MOST_FEATURES]
        reduced = known._replace(x=known.x @ axes.T)
        found, recipe = fit_invariant(reduced, group, n_classes, seed, recipes, judged_on)
        return found._replace(weights=axes.T @ found.weights), recipe

    splits = list(inner_splits(known.label, group, seed))
    logits = np.hstack(  # (candidates, images, views, classes)
        [
            [each.logits(known.x[held]) for each in _fits(known.rows(train), recipes, n_classes)]
            for train, held in splits
        ]
    )
    held = known.rows(np.concatenate([np.flatnonzero(held) for _, held in splits]))
    losses = [
        sum(calibration(each[:, view], held.label, held.weights)[1] for view in judged_on)
        for each in logits
    ]
    best, shares = int(np.argmin(losses)), log_shares(known.label, n_classes)
    recipe, shrinkage = recipes[best // len(SHRINKAGES)], best % len(SHRINKAGES)
    factor, offset = calibration_with_shares(logits[best, :, 0], held.label, shares)
    weights, bias = list(_fits(known, [recipe], n_classes))[shrinkage]
    return Discriminant(factor * weights, factor * bias + offset), recipe
