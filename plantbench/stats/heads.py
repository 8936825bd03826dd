"""Classifiers of fixed features. Each is a named tuple of arrays, so that it can be stored.

`fit` takes features (N, F), class numbers, groups, the number of classes and a seed. `logits`
gives (N, classes), with −∞ for a class that it has never seen.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from plantbench.data.splits import grouped_folds

INNER_FOLDS = 4
SHRINKAGES = (0.01, 0.03, 0.1, 0.3, 1, 3, 10)  # times the mean variance
RARE = 0.5  # of the commonest class's images


def standardiser(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return x.mean(0), np.where(np.ptp(x, axis=0) > 0, x.std(0), np.inf)


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.maximum((a**2).sum(1)[:, None] - 2 * a @ b.T + (b**2).sum(1), 0)


def unseen(y: np.ndarray, n_classes: int) -> np.ndarray:
    """What to add to logits: −∞ for the classes that aren't in `y`."""
    return np.where(np.bincount(y, minlength=n_classes) > 0, 0, -np.inf)


def class_means(
    x: np.ndarray, y: np.ndarray, n_classes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    members = np.arange(n_classes)[:, None] == y
    if weights is not None:
        members = members * weights
    totals = members.sum(1, keepdims=True)
    return members @ x / np.where(totals > 0, totals, 1)


def within_classes(
    x: np.ndarray, y: np.ndarray, means: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The variances and axes (F, at most N) of the spread about the class means, and their mean."""
    residual = (x - means[y]) / np.sqrt(len(x))
    if len(x) < x.shape[1]:
        _, deviations, axes = np.linalg.svd(residual, full_matrices=False)
        variances, axes = deviations**2, axes.T
    else:
        variances, axes = np.linalg.eigh(residual.T @ residual)
    return np.maximum(variances, 0), axes, max(variances.sum() / x.shape[1], 1e-6)


def inner_splits(
    y: np.ndarray, group: np.ndarray, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Masks for fitting and for scoring: by group, or by image if groups leave nothing to score."""
    for units in (group, np.arange(len(y))):
        fold = grouped_folds(y, units, INNER_FOLDS, seed)
        splits = [(fold != k, (fold == k) & np.isin(y, y[fold != k])) for k in range(INNER_FOLDS)]
        if usable := [pair for pair in splits if pair[1].any()]:
            yield from usable
            return
    yield np.ones(len(y), dtype=bool), np.ones(len(y), dtype=bool)  # one image of each class


def class_weights(y: np.ndarray) -> np.ndarray:
    """For each image, so that each class counts the same. They add up to 1."""
    return 1 / np.bincount(y)[y] / len(np.unique(y))


def log_shares(y: np.ndarray, n_classes: int) -> np.ndarray:
    """Relative to the commonest class, and 0 for one that isn't in `y`."""
    counts = np.bincount(y, minlength=n_classes)
    return np.log(np.where(counts > 0, counts / counts.max(), 1))


def rare_class_lift(y: np.ndarray, n_classes: int) -> np.ndarray:
    """Factors on the probabilities when a label is chosen, or a rare class would never be named.

    They are 1 for classes that are nearly as common as any, whose label stays the most probable.
    """
    return np.maximum(1, RARE / np.exp(log_shares(y, n_classes)))


def _log_loss(logits: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """As in Platt's method the targets stop short of 1, so that a perfect score has a best fit."""
    known = np.isfinite(logits)
    logs = np.where(known, log_softmax(logits, axis=1), 0)
    doubt = 1 / (len(y) + 2)
    return -weights @ ((1 - doubt) * logs[range(len(y)), y] + doubt * logs.sum(1) / known.sum(1))


def _spread(logits: np.ndarray) -> float:
    return float(logits[np.isfinite(logits)].std() + 1e-12)


def calibration(
    logits: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None
) -> tuple[float, float]:
    """The factor on held-out logits with the least log loss, and that loss."""
    each, spread = np.full(len(y), 1 / len(y)) if weights is None else weights, _spread(logits)
    best = minimize_scalar(
        lambda log_factor: _log_loss(logits * np.exp(log_factor) / spread, y, each),
        bounds=(-6, 9),
    )
    return float(np.exp(best.x) / spread), float(best.fun)


def calibration_with_shares(
    logits: np.ndarray, y: np.ndarray, shares: np.ndarray
) -> tuple[float, np.ndarray]:
    """For a model that takes all classes to be equally common: a factor, and what to add.

    That is a multiple of the `log_shares`, since a rare class's own logits are biased too.
    """
    weights, (start, _) = np.full(len(y), 1 / len(y)), calibration(logits, y)

    def loss(point: np.ndarray) -> float:
        log_factor, multiple = point
        doubted = (multiple - 1) ** 2 / (2 * len(y))  # few images can't move it far from 1
        return (
            _log_loss(logits * start * np.exp(log_factor) + multiple * shares, y, weights) + doubted
        )

    log_factor, multiple = minimize(loss, [0, 1], bounds=[(-6, 6), (-2, 4)]).x
    return start * np.exp(log_factor), multiple * shares


class Discriminant(NamedTuple):
    """Linear discriminant analysis. Inner folds choose its shrinkage and calibrate it."""

    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def _path(cls, x: np.ndarray, y: np.ndarray, n_classes: int) -> list[Self]:
        centre, scale = standardiser(x)
        means = class_means(z := (x - centre) / scale, y, n_classes)
        variances, axes, typical = within_classes(z, y, means)
        path, along = [], means @ axes
        for ridge in typical * np.array(SHRINKAGES):
            weights = (means - (along * variances / (variances + ridge)) @ axes.T) / ridge
            bias = unseen(y, n_classes) - (weights * (means / 2 + centre / scale)).sum(1)
            path.append(cls((weights / scale).T, bias))
        return path

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, group: np.ndarray, n_classes: int, seed: int
    ) -> Self:
        splits = list(inner_splits(y, group, seed))
        logits = np.hstack(
            [[each.logits(x[b]) for each in cls._path(x[a], y[a], n_classes)] for a, b in splits]
        )
        truth = np.concatenate([y[held] for _, held in splits])
        best = int(
            np.argmin([calibration(each, truth, class_weights(truth))[1] for each in logits])
        )
        factor, offset = calibration_with_shares(logits[best], truth, log_shares(y, n_classes))
        weights, bias = cls._path(x, y, n_classes)[best]
        return cls(factor * weights, factor * bias + offset)

    def logits(self, x: np.ndarray) -> np.ndarray:
        return x @ self.weights + self.bias


class Nearest(NamedTuple):
    """One nearest neighbour. A class's rank is that of its nearest image."""

    examples: np.ndarray
    members: np.ndarray  # (classes, N)
    factor: np.ndarray

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, group: np.ndarray, n_classes: int, seed: int
    ) -> Self:
        members, splits = np.arange(n_classes)[:, None] == y, list(inner_splits(y, group, seed))
        logits = np.vstack([cls(x[a], members[:, a], np.ones(())).logits(x[b]) for a, b in splits])
        factor, _ = calibration(logits, np.concatenate([y[held] for _, held in splits]))
        return cls(x, members, np.array(factor))

    def logits(self, x: np.ndarray) -> np.ndarray:
        distances = np.sqrt(squared_distances(x, self.examples))
        nearest = [distances[:, members].min(1, initial=np.inf) for members in self.members]
        return -self.factor * np.transpose(nearest)


class Detail(NamedTuple):
    """How closely a `KernelRidge` follows its training images."""

    landmarks: int
    ridge: float


FINE = Detail(500, 0.3)
SMOOTH = Detail(50, 30)  # for a few noisy measures, where a fine one loses a third of a weak cue


class KernelRidge(NamedTuple):
    """Least squares on similarities to landmark images, with every class counting the same.

    Only the last product sees the labels, so it can be refitted to thousands of shuffles at once.
    """

    centre: np.ndarray
    scale: np.ndarray
    landmarks: np.ndarray
    weights: np.ndarray  # (1 + landmarks, classes)

    def similarities(self, x: np.ndarray) -> np.ndarray:
        distances = squared_distances((x - self.centre) / self.scale, self.landmarks)
        return np.c_[np.ones(len(x)), np.exp(-np.sqrt(distances / x.shape[1]))]

    @classmethod
    def unlabelled(cls, x: np.ndarray, seed: int, detail: Detail = FINE) -> tuple[Self, np.ndarray]:
        """The model without its weights, and the matrix that turns targets into them."""
        centre, scale = standardiser(x)
        chosen = np.random.default_rng(seed).permutation(len(x))[: detail.landmarks]
        model = cls(centre, scale, (x[chosen] - centre) / scale, np.empty(0))
        design = model.similarities(x)
        penalty = np.pad(design[chosen, 1:], ((1, 0), (1, 0))) + 1e-6 * np.eye(len(chosen) + 1)
        return model, np.linalg.solve(design.T @ design + detail.ridge * penalty, design.T)

    @staticmethod
    def targets(y: np.ndarray, n_classes: int) -> np.ndarray:
        """(N, ..., classes) for labels (N, ...): with no evidence, all classes score zero."""
        members = (y[..., None] == np.arange(n_classes)).astype(np.float32)
        shares = members.mean(0)
        return np.where(shares > 0, members / np.maximum(shares, 1e-9) - 1, -1e3)

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, group: np.ndarray, n_classes: int, seed: int
    ) -> Self:
        model, solver = cls.unlabelled(x, seed)
        return model._replace(weights=solver @ cls.targets(y, n_classes))

    def logits(self, x: np.ndarray) -> np.ndarray:
        return self.similarities(x) @ self.weights


class Logistic(NamedTuple):
    """On standardised features, so that a logit is its bias plus each feature's share."""

    centre: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def _with(cls, x: np.ndarray, y: np.ndarray, n_classes: int, c: float) -> Self:
        from sklearn.linear_model import LogisticRegression

        centre, scale = standardiser(x)
        weights, bias = np.zeros((x.shape[1], n_classes)), unseen(y, n_classes)
        if len(classes := np.unique(y)) > 1:
            fitted = LogisticRegression(alpha=1 / c, max_iter=1000).fit((x - centre) / scale, y)
            sides = np.array([-0.5, 0.5]) if len(classes) == 2 else 1
            weights[:, classes] = fitted.coef_.T / scale[:, None] * sides
            bias[classes] = fitted.intercept_ * sides
        return cls(centre, weights, bias)

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, group: np.ndarray, n_classes: int, seed: int
    ) -> Self:
        splits = list(inner_splits(y, group, seed))

        def loss(c: float) -> float:
            held = [(cls._with(x[a], y[a], n_classes, c).logits(x[b]), y[b]) for a, b in splits]
            logits, truth = map(np.concatenate, zip(*held, strict=True))
            return _log_loss(logits, truth, class_weights(truth))

        return cls._with(x, y, n_classes, min((0.03, 0.1, 0.3, 1, 3), key=loss))

    def logits(self, x: np.ndarray) -> np.ndarray:
        return (x - self.centre) @ self.weights + self.bias
