"""One fold's predictions: `predicted` and `probability` for its test images, from every model."""

import numpy as np

from plantbench.data.splits import grouped_folds
from plantbench.engine.task import Output, step
from plantbench.models.svm import Degenerate
from plantbench.models.tuning import tune_svm
from plantbench.stats.engines import ENGINES
from plantbench.stats.selection import Selection, relevance_cut, spearman_selection


def predictions(predicted: np.ndarray, probability: np.ndarray) -> Output:
    return {"predicted": ("image", predicted), "probability": ("image class", probability)}


def select(
    features: np.ndarray,
    relevance: np.ndarray | None,
    label: np.ndarray,
    keep_first: int | None,
    alpha: float,
    engine: str,
) -> tuple[np.ndarray, Selection]:
    """The features that pass the relevance cut, and Spearman's selection among those."""
    candidates = np.arange(features.shape[1])
    if relevance is not None:
        candidates = candidates[:keep_first] if keep_first else relevance_cut(relevance)
    test = ENGINES[engine].spearman
    return candidates, spearman_selection(features[:, candidates], label, alpha, test)


@step(version=1)
def majority(label: np.ndarray, fold: np.ndarray, test_fold: int) -> Output:
    counts = np.bincount(label[fold != test_fold], minlength=label.max() + 1)
    probability = np.tile(counts / counts.sum(), (np.sum(fold == test_fold), 1))
    return predictions(probability.argmax(1), probability)


@step(version=1)
def svm(
    features: np.ndarray,
    relevance: np.ndarray | None,
    label: np.ndarray,
    group: np.ndarray,
    fold: np.ndarray,
    test_fold: int,
    selection: dict,
    select_on_all: bool,
    inner_folds: int | None,
    published_ranges: bool,
    trials: tuple[int, int],
    seed: int,
) -> Output:
    """Selection, tuning and the final fit. With no `inner_folds` it tunes on the test fold."""
    train, predict = fold != test_fold, ENGINES[selection["engine"]].svm
    seen = train | select_on_all
    candidates, chosen = select(features[seen], relevance, label[seen], **selection)
    x = features[:, candidates[chosen.kept]]

    if inner_folds is None:
        tuning = x, label, [~train]
    else:
        inner = grouped_folds(label[train], group[train], inner_folds, seed)
        tuning = x[train], label[train], [inner == each for each in range(inner_folds)]
    for gamma, nu in tune_svm(predict, *tuning, published_ranges, trials, seed):
        try:
            fitted = predict(x[train], label[train], x[~train], gamma, nu, seed)
            break
        except Degenerate:
            continue
    else:  # the features don't tell the images apart at all
        return {**majority.function(label, fold, test_fold), "fitted": {"no_solution": True}}

    probability = np.zeros((len(fitted.labels), label.max() + 1))
    probability[:, fitted.classes] = fitted.probability
    return {
        **predictions(fitted.labels, probability),
        "fitted": {
            "candidates": len(candidates),
            "selected": candidates[chosen.kept].tolist(),
            "none_passed": chosen.none_passed,
            "gamma": float(gamma),
            "nu": float(nu),
        },
    }
