"""The ν-SVM with an RBF kernel, fitted as R's e1071 fits it."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from plantbench.data.splits import shuffled_folds
from plantbench.stats.heads import rare_class_lift

PLATT_FOLDS = 5


class Degenerate(ValueError):
    """ν is infeasible for these classes, or so small that the solution has no margin."""


class Prediction(NamedTuple):
    classes: np.ndarray  # in order of first appearance, which orders the columns below
    labels: np.ndarray  # by the decision values' votes, not by the probabilities
    decisions: np.ndarray  # (N, pairs of classes), positive for the first of a pair
    probability: np.ndarray | None  # (N, classes)


def by_first_appearance(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and the labels as numbers into them. The order changes the solver's path."""
    classes = labels[np.sort(np.unique(labels, return_index=True)[1])]
    return classes, (labels[:, None] == classes).argmax(1)


def exactly_summable(nu: float) -> float:
    """ν to the nearest 2⁻³⁰, for both engines.

    scikit-learn adds ν up N times where LIBSVM multiplies, and on a hard problem that last bit
    sends the solver elsewhere. With this ν both are exact, so they take the same path.
    """
    return round(nu * 2**30) / 2**30


def largest_nu(labels: np.ndarray) -> float:
    counts = np.unique(labels, return_counts=True)[1]
    return float(2 * counts.min() / (counts.min() + counts.max()))


def with_rare_repeated(labels: np.ndarray) -> np.ndarray:
    """Rows. The rarest class limits ν, and too small a ν fits only noise where classes overlap."""
    classes, codes = np.unique(labels, return_inverse=True)
    return np.repeat(
        np.arange(len(labels)), rare_class_lift(codes, len(classes)).astype(int)[codes]
    )


def most_voted(winners: np.ndarray, n_classes: int) -> np.ndarray:
    """From (N, pairs of classes)."""
    cells = winners + n_classes * np.arange(len(winners))[:, None]
    return (
        np.bincount(cells.ravel(), minlength=len(winners) * n_classes)
        .reshape(-1, n_classes)
        .argmax(1)
    )


def predict(
    train: np.ndarray,
    labels: np.ndarray,
    test: np.ndarray,
    gamma: float,
    nu: float,
    probability_seed: int | None = None,
) -> Prediction:
    """Fit, and classify `test`. Probabilities cost five more fits, and come only with a seed."""
    classes, codes = by_first_appearance(labels)
    decisions = _decisions(_scaled(train, train), codes, _scaled(test, train), gamma, nu)
    pairs = np.array(list(combinations(range(len(classes)), 2)))
    winners = np.where(decisions > 0, *pairs.T)
    probability = None
    if probability_seed is not None:
        probability = calibrated(decisions, train, labels, gamma, nu, probability_seed)
    return Prediction(classes, classes[most_voted(winners, len(classes))], decisions, probability)


def _scaled(x: np.ndarray, train: np.ndarray) -> np.ndarray:
    """One constant column makes e1071 skip scaling for all."""
    return (x - train.mean(0)) / train.std(0, ddof=1) if np.ptp(train, axis=0).all() else x


def calibrated(
    decisions: np.ndarray,
    train: np.ndarray,
    labels: np.ndarray,
    gamma: float,
    nu: float,
    seed: int,
    rows: np.ndarray | None = None,
) -> np.ndarray:
    """The classes' probabilities, from the decision values of either engine.

    `rows` are those of `train` that it was fitted to, if some were repeated.
    """
    rows = np.arange(len(train)) if rows is None else rows
    (classes, codes), train = by_first_appearance(labels), _scaled(train, train[rows])
    times = np.bincount(rows)
    wins = np.zeros((len(decisions), len(classes), len(classes)))
    for (i, j), decision in zip(combinations(range(len(classes)), 2), decisions.T, strict=True):
        pair = np.isin(codes, (i, j))
        slope, offset = _platt(train[pair], codes[pair] == i, times[pair], gamma, nu, seed)
        wins[:, i, j] = np.clip(expit(slope * decision + offset), 1e-7, 1 - 1e-7)
        wins[:, j, i] = 1 - wins[:, i, j]
    return _couple(wins)


def _decisions(
    train: np.ndarray, codes: np.ndarray, test: np.ndarray, gamma: float, nu: float
) -> np.ndarray:
    from sklearn.svm import NuSVC  # not at the top: a stored run needs none of scikit-learn

    try:
        svm = NuSVC(nu=exactly_summable(nu), gamma=gamma, decision_function_shape="ovo")
        svm.fit(train, codes)
    except ValueError as error:
        raise Degenerate(str(error)) from None
    # What `decision_function` gives, several times faster.
    ends = np.cumsum(svm.n_support_)[:-1]
    kernels = np.split(np.exp(-gamma * cdist(test, svm.support_vectors_, "sqeuclidean")), ends, 1)
    sums = [k @ w.T for k, w in zip(kernels, np.split(svm.dual_coef_, ends, 1), strict=True)]
    pairs = [sums[i][:, j - 1] + sums[j][:, i] for i, j in combinations(range(len(sums)), 2)]
    return (np.transpose(pairs) + svm.intercept_) * (-1 if len(sums) == 2 else 1)


def _platt(
    x: np.ndarray, first: np.ndarray, times: np.ndarray, gamma: float, nu: float, seed: int
) -> tuple[float, float]:
    """Slope and offset of the sigmoid, fitted to cross-validated decision values as in LIBSVM."""
    from sklearn.linear_model import LogisticRegression

    folds, decisions = shuffled_folds(len(x), PLATT_FOLDS, seed), np.zeros(len(x))
    for fold in np.unique(folds):
        held, rows = folds == fold, np.repeat(np.arange(len(x)), times * (folds != fold))
        rest = first[rows]
        if rest.all() or not rest.any():
            decisions[held] = 1 if rest.all() else -1
            continue
        try:
            feasible = min(nu, 0.99 * largest_nu(rest))
            decisions[held] = _decisions(x[rows], ~rest, x[held], gamma, feasible)[:, 0]
        except Degenerate:
            continue  # a decision value of 0: this fold says nothing
    positives, negatives = first.sum(), (~first).sum()
    target = np.where(first, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    scale = decisions.std() or 1
    sigmoid = LogisticRegression(alpha=1e-8).fit(
        np.tile(decisions / scale, 2)[:, None],
        np.repeat([1, 0], len(x)),
        sample_weight=np.r_[target, 1 - target],
    )
    return sigmoid.coef_.item() / scale, sigmoid.intercept_.item()


def _couple(wins: np.ndarray) -> np.ndarray:
    """Class probabilities from pairwise ones: method 2 of Wu, Lin and Weng 2004."""
    count, k, _ = wins.shape
    system = np.ones((count, k + 1, k + 1))
    system[:, k, k] = 0
    system[:, :k, :k] = -wins * wins.swapaxes(1, 2)
    system[:, range(k), range(k)] = (wins**2).sum(1)
    return np.clip(np.linalg.solve(system, np.eye(k + 1)[k])[:, :k], 0, 1)
