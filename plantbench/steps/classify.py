"""The first paper's selection and SVM on learned factors, and the baseline that guesses."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from plantbench.data.preprocess import model_pixels
from plantbench.data.splits import grouped_folds, sides
from plantbench.engine.task import Output, step
from plantbench.models.svm import Degenerate, calibrated
from plantbench.models.tuning import tune_svm
from plantbench.stats.engines import ENGINES
from plantbench.stats.selection import Selection, relevance_cut, spearman_selection
from plantbench.steps.fitted import Classifier, Decisions, restore

MOST_TUNED = 2000  # images: the cost of an SVM grows with their square, and tuning fits a hundred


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


def _commonest(train_label: np.ndarray, n_classes: int, count: int) -> Decisions:
    probability = np.tile(
        np.bincount(train_label, minlength=n_classes) / len(train_label), (count, 1)
    )
    return Decisions(probability.argmax(1), probability)


@step(version=1)
def majority(label: np.ndarray, fold: np.ndarray, test_fold: int) -> Output:
    train, test = sides(fold, test_fold)
    return _commonest(label[train], label.max() + 1, test.sum()).output()


def _decide(
    x: np.ndarray,
    y: np.ndarray,
    new: np.ndarray,
    n_classes: int,
    fitted: dict,
    engine: str,
    seed: int,
) -> Decisions:
    """An SVM is quicker to fit again than to store."""
    if "no_solution" in fitted:
        return _commonest(y, n_classes, len(new))
    columns, setting = fitted["selected"], (fitted["gamma"], fitted["nu"])
    # A fit to all images has nothing to test, but must still show that it has a solution.
    problem = x[:, columns], y, (new if len(new) else x[:2])[:, columns], *setting
    probability = np.zeros((len(problem[2]), n_classes))
    if fitted.get("most_probable"):
        # R draws its own folds to calibrate, and with those the engines' labels would differ.
        found = ENGINES[engine].svm(*problem)
        probability[:, found.classes] = calibrated(found.decisions, *problem[:2], *setting, seed)
        labels = probability.argmax(1)
    else:  # LIBSVM's label, which is by votes
        found = ENGINES[engine].svm(*problem, seed)
        probability[:, found.classes], labels = found.probability, found.labels
    return Decisions(labels[: len(new)], probability[: len(new)])


@step(version=3)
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
    published_choices: bool,
    trials: tuple[int, int],
    seed: int,
) -> Output:
    """Selection, tuning and the final fit. With no `inner_folds` it tunes on the test fold."""
    (train, test), engine = sides(fold, test_fold), selection["engine"]
    seen = train | select_on_all
    candidates, chosen = select(features[seen], relevance, label[seen], **selection)
    x = features[:, candidates[chosen.kept]]

    if inner_folds is None:
        tuning = x, label, [test]
    else:
        rows = np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(train))[:MOST_TUNED])
        inner = grouped_folds(label[rows], group[rows], inner_folds, seed)
        tuning = x[rows], label[rows], [inner == each for each in range(inner_folds)]
    about = {
        "candidates": len(candidates),
        "selected": candidates[chosen.kept].tolist(),
        "none_passed": chosen.none_passed,
        "most_probable": not published_choices,
    }
    settings = tune_svm(ENGINES[engine].svm, *tuning, published_choices, trials, seed)
    problem = features[train], label[train], features[test], label.max() + 1
    for fitted in [about | {"gamma": float(gamma), "nu": float(nu)} for gamma, nu in settings]:
        with suppress(Degenerate):
            return {**_decide(*problem, fitted, engine, seed).output(), "fitted": fitted}
    fitted = {"no_solution": True}  # the features don't tell the images apart at all
    return {**_decide(*problem, fitted, engine, seed).output(), "fitted": fitted}


class FactorSVM(Classifier):
    def __init__(
        self,
        side: int,
        colour: str,
        extractor: Mapping[str, Any],
        features: np.ndarray,
        fitted: dict,
        label: np.ndarray,
        fold: np.ndarray,
        test_fold: int,
        seed: int,
    ) -> None:
        self.side, self.colour = side, colour
        self.features: Callable[[np.ndarray], np.ndarray] = restore(extractor)
        train = sides(fold, test_fold)[0]
        self._training = features[train], label[train]
        self._rest: tuple[int, dict, str, int] = label.max() + 1, fitted, "python", seed

    def prepare(self, rgb: np.ndarray) -> np.ndarray:
        return model_pixels(rgb, self.side, self.colour).astype(np.float32)

    def decide(self, inputs: np.ndarray) -> Decisions:
        x, y = self._training
        return _decide(x, y, self.features(inputs), *self._rest)
