"""Bayesian optimisation of the SVM's γ and ν."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel

from plantbench.stats.metrics import balanced_accuracy
from plantbench.stats.svm import Degenerate, Prediction, largest_nu, most_voted, with_rare_repeated

CANDIDATES = 2000
OPTIMISM = 2.576  # standard deviations in the upper confidence bound


def maximise(
    score: Callable[[np.ndarray], float], random_trials: int, guided_trials: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The points tried in the unit square, and their scores. A failed trial scores NaN."""
    rng = np.random.default_rng(seed)
    points = list(rng.random((random_trials, 2)))
    scores = [score(point) for point in points]
    kernel = Matern(0.3, (0.05, 10), nu=2.5) + WhiteKernel(0.05, (1e-6, 1))
    for _ in range(guided_trials):
        worst = min((each for each in scores if not np.isnan(each)), default=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            surrogate = GaussianProcessRegressor(kernel, normalize_y=True)
            surrogate.fit(points, np.nan_to_num(scores, nan=worst))
        candidates = rng.random((CANDIDATES, 2))
        mean, deviation = surrogate.predict(candidates, return_std=True)
        points.append(candidates[np.argmax(mean + OPTIMISM * deviation)])
        scores.append(score(points[-1]))
    return np.array(points), np.array(scores)


def _even_votes(fits: list[Prediction], truths: list[np.ndarray], n_classes: int) -> np.ndarray:
    """Labels, with each pair's boundary halfway between its classes' held-out decision values.

    The final fit is calibrated and favours rare classes too, but in a way that takes five fits.
    """
    pairs = [fit.classes[np.array(np.triu_indices(len(fit.classes), 1))] for fit in fits]
    sums, counts = np.zeros((2, n_classes, n_classes))  # for the row's class, against the column's
    for fit, truth, (first, second) in zip(fits, truths, pairs, strict=True):
        for own, other, sign in [(first, second, 1), (second, first, -1)]:
            is_own = truth[:, None] == own
            sums[own, other] += sign * np.sum(fit.decisions * is_own, axis=0)
            counts[own, other] += is_own.sum(axis=0)
    means = sums / np.maximum(counts, 1)
    halfway = (means - means.T) / 2
    labels = []
    for fit, (first, second) in zip(fits, pairs, strict=True):
        winners = np.asarray(np.where(fit.decisions > halfway[first, second], first, second))
        labels.append(most_voted(winners, n_classes))
    return np.concatenate(labels)


def tune_svm(
    predict: Callable[..., Prediction],
    features: np.ndarray,
    labels: np.ndarray,
    held_out: list[np.ndarray],
    as_published: bool,
    trials: tuple[int, int],
    seed: int,
) -> list[tuple[float, float]]:
    """The (γ, ν) that were tried, best first, pooled over the `held_out` masks.

    As published they are judged by accuracy, and else by balanced accuracy.
    """
    usable = [held for held in held_out if held.any() and len(np.unique(labels[~held])) > 1]
    labels = np.unique(labels, return_inverse=True)[1]
    rows = np.arange(len(labels)) if as_published else with_rare_repeated(labels)
    trained = [rows[~held[rows]] for held in usable]
    feasible = 0.99 * min(largest_nu(labels[part]) for part in [rows, *trained])

    def setting(point: np.ndarray) -> tuple[float, float]:
        if as_published:
            gamma, nu = 1e-5 + point[0] * (0.5 - 1e-5), 1e-3 + point[1] * (0.1 - 1e-3)
            return gamma, min(nu, feasible)
        # Features are standardised, so squared distances grow with their number.
        return 10 ** (3.5 * point[0] - 2) / features.shape[1], (0.02 + 0.93 * point[1]) * feasible

    def accuracy(point: np.ndarray) -> float:
        try:
            fits = [
                predict(features[part], labels[part], features[held], *setting(point))
                for part, held in zip(trained, usable, strict=True)
            ]
        except Degenerate:
            return np.nan
        if not fits:
            return np.nan
        truths = [labels[held] for held in usable]
        truth = np.concatenate(truths)
        if as_published:
            return float(np.mean(np.concatenate([fit.labels for fit in fits]) == truth))
        votes = _even_votes(fits, truths, int(labels.max()) + 1)
        return float(balanced_accuracy(truth, votes == truth))

    points, scores = maximise(accuracy, *trials, seed)
    return [setting(points[i]) for i in np.argsort(-scores, kind="stable")]
