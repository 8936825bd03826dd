"""The one-class idea on pretrained features: a linear autoencoder for each class.

Features are first whitened by the spread within classes and put on the unit sphere. That makes
the classes' reconstruction errors comparable, so one calibration serves them all.
"""

from typing import NamedTuple, Self

import numpy as np

from plantbench.models.oneclass.algorithm.hierarchy import cluster_classes, routed
from plantbench.stats.heads import (
    calibration_with_shares,
    class_means,
    inner_splits,
    log_shares,
    standardiser,
    within_classes,
)

SHRINKAGE = 0.1


class Subspaces(NamedTuple):
    centre: np.ndarray
    whitener: np.ndarray  # (F, F)
    means: np.ndarray  # (C, F)
    axes: np.ndarray  # (C, F, code size)
    cluster: np.ndarray  # (C,), or −1 for a class that it has never seen
    centroids: np.ndarray
    routes: np.ndarray
    factor: np.ndarray  # from error to logit
    known_errors: np.ndarray  # sorted: the least error of each held-out image of a known class
    offset: np.ndarray = np.zeros(())  # added to each class's logit

    def embedded(self, x: np.ndarray) -> np.ndarray:
        z = (x - self.centre) @ self.whitener
        return z / np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1e-12)

    @classmethod
    def _uncalibrated(
        cls,
        x: np.ndarray,
        y: np.ndarray,
        n_classes: int,
        code_size: int,
        classes_each: int,
        routes: int,
    ) -> Self:
        centre, scale = standardiser(x)
        z = (x - centre) / scale
        variances, axes, typical = within_classes(z, y, class_means(z, y, n_classes))
        kept = np.sqrt(SHRINKAGE * typical / (variances + SHRINKAGE * typical))
        whitener = (np.eye(len(scale)) + (axes * (kept - 1)) @ axes.T) / scale[:, None]
        model = cls(centre, whitener, *[np.empty(0)] * 7)
        means = class_means(z := model.embedded(x), y, n_classes)
        codes, cluster = np.zeros((*means.shape, code_size)), np.full(n_classes, -1)
        for each in (seen := np.unique(y)):
            directions = np.linalg.svd(z[y == each] - means[each], full_matrices=False)[2]
            count = min(code_size, len(directions) - 1)
            codes[each, :, :count] = directions[:count].T
        cluster[seen], centroids = cluster_classes(means[seen], classes_each)
        return model._replace(
            means=means, axes=codes, cluster=cluster, centroids=centroids, routes=np.array(routes)
        )

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        y: np.ndarray,
        group: np.ndarray,
        n_classes: int,
        seed: int,
        **sizes: int,
    ) -> Self:
        errors, truth = [], []
        for fitted, held in inner_splits(y, group, seed):
            inner = cls._uncalibrated(x[fitted], y[fitted], n_classes, **sizes)
            errors.append(inner.errors(x[held]))
            truth.append(y[held])
        held_errors, held_truth = np.vstack(errors), np.concatenate(truth)
        reached = np.isfinite(held_errors[range(len(held_truth)), held_truth])
        factor, offset = calibration_with_shares(
            -held_errors[reached], held_truth[reached], log_shares(y, n_classes)
        )
        model = cls._uncalibrated(x, y, n_classes, **sizes)
        return model._replace(
            factor=np.array(factor), known_errors=np.sort(held_errors.min(1)), offset=offset
        )

    def errors(self, x: np.ndarray) -> np.ndarray:
        """(N, C), and ∞ for the classes that an image isn't routed to."""
        z = self.embedded(x)
        asked = routed(z, self.centroids, self.cluster, int(self.routes))
        errors = np.full(asked.shape, np.inf)
        for each, rows in enumerate(asked.T):
            offset = z[rows] - self.means[each]
            errors[rows, each] = (offset**2).sum(1) - ((offset @ self.axes[each]) ** 2).sum(1)
        return errors

    def logits(self, x: np.ndarray) -> np.ndarray:
        return self.offset - self.factor * self.errors(x)

    def novelty(self, x: np.ndarray) -> np.ndarray:
        """The share of held-out images of known classes that were reconstructed better."""
        errors = np.r_[0, self.known_errors, 4]  # no two unit vectors are further apart
        return np.interp(self.errors(x).min(1), errors, np.linspace(0, 1, len(errors)))
