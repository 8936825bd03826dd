"""From folds' predictions to scores, and from two models' scores to a verdict."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from plantbench.engine.task import Output, step
from plantbench.stats.comparison import corrected_t_test, margin_of_error
from plantbench.stats.engines import ENGINES
from plantbench.stats.metrics import scores


@step(version=1)
def evaluation(
    label: np.ndarray, splits: list[np.ndarray], folds: list[list[Mapping[str, Any]]]
) -> Output:
    """Scores are pooled over the folds of a repeat."""
    fold_of = np.array(splits)
    predicted = np.empty(fold_of.shape, dtype=int)
    probability = np.empty((*fold_of.shape, label.max() + 1))
    fold_accuracy = np.empty((len(folds), len(folds[0])))
    for repeat, fold in np.ndindex(fold_accuracy.shape):
        test = fold_of[repeat] == fold
        predicted[repeat, test] = folds[repeat][fold]["predicted"]
        probability[repeat, test] = folds[repeat][fold]["probability"]
        fold_accuracy[repeat, fold] = np.mean(predicted[repeat, test] == label[test])
    by_repeat = [scores(label, *each) for each in zip(predicted, probability, strict=True)]
    return {
        "metrics": list(by_repeat[0]),
        **{name: ("repeat", [each[name] for each in by_repeat]) for name in by_repeat[0]},
        "accuracy_margin": margin_of_error(fold_accuracy),
        "fold_accuracy": ("repeat fold", fold_accuracy),
        "fold_of": ("repeat image", fold_of),
        "predicted": ("repeat image", predicted),
        "probability": ("repeat image class", probability),
        "fitted": [[fold.get("fitted", {}) for fold in repeat] for repeat in folds],
    }


@step(version=1)
def comparison(
    label: np.ndarray, a: Mapping[str, Any], b: Mapping[str, Any], engine: str
) -> Output:
    differences = a["fold_accuracy"] - b["fold_accuracy"]
    pairs = zip(a["predicted"], b["predicted"], strict=True)
    return {
        "difference": float(np.mean(a["accuracy"] - b["accuracy"])),
        "margin": margin_of_error(differences),
        "t_test_p": corrected_t_test(differences).pvalue,
        "mcnemar_p": ("repeat", [ENGINES[engine].mcnemar(label, *pair).pvalue for pair in pairs]),
    }
