"""Bayesian optimisation of the SVM's γ and ν."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel

from plantbench.stats.metrics import balanced_accuracy
from plantbench.stats.svm import Degenerate, Prediction, largest_nu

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
    feasible = 0.99 * min(largest_nu(part) for part in [labels, *(labels[~h] for h in usable)])

    def setting(point: np.ndarray) -> tuple[float, float]:
        if as_published:
            gamma, nu = 1e-5 + point[0] * (0.5 - 1e-5), 1e-3 + point[1] * (0.1 - 1e-3)
            return gamma, min(nu, feasible)
        # Features are standardised, so squared distances grow with their number.
        return 10 ** (3.5 * point[0] - 2) / features.shape[1], (0.02 + 0.93 * point[1]) * feasible

    def accuracy(point: np.ndarray) -> float:
        right, truth = [], []
        for held in usable:
            try:
                fitted = predict(features[~held], labels[~held], features[held], *setting(point))
            except Degenerate:
                return np.nan
            right.extend(fitted.labels == labels[held])
            truth.extend(labels[held])
        if not right:
            return np.nan
        return float(
            np.mean(right) if as_published else balanced_accuracy(np.array(truth), np.array(right))
        )

    points, scores = maximise(accuracy, *trials, seed)
    return [setting(points[i]) for i in np.argsort(-scores, kind="stable")]
