"""From folds' predictions to scores, and from two models' scores to a verdict."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from plantbench.data.preprocess import framed
from plantbench.data.splits import sides
from plantbench.engine.task import Output, step
from plantbench.stats.comparison import Mean, mean_over_folds, mean_over_groups
from plantbench.stats.engines import ENGINES
from plantbench.stats.metrics import auroc, official_score, ranks, scores
from plantbench.steps.data import Photos
from plantbench.steps.fitted import NOVEL, measures, restore

TOP = 10  # guesses
PAIRS_SHOWN, PICTURE_SIDE, TIMED_IMAGES = 4, 128, 96


def _mean(values: np.ndarray, fold_of: np.ndarray, group: np.ndarray) -> Mean:
    """Of (repeats, images) values.

    A single split's repeats are given no credit for their number.
    """
    if folds := range(fold_of.max() + 1 if fold_of.max() else 0):
        pairs = list(zip(values, fold_of, strict=True))
        return mean_over_folds(np.array([[v[f == k].mean() for k in folds] for v, f in pairs]))
    each = [
        mean_over_groups(v[f == 0], group[f == 0]) for v, f in zip(values, fold_of, strict=True)
    ]
    value, error, freedom = np.mean(each, axis=0)
    return Mean(float(value), float(error), int(freedom))


def _scores(
    labels: dict[str, np.ndarray],
    predicted: np.ndarray,
    probability: np.ndarray,
    novelty: np.ndarray,
    unknown: np.ndarray,
) -> dict[str, float]:
    found = scores(labels["label"], predicted, probability)
    if (labels["author"] != "").all():
        right = predicted == labels["label"]
        found["official_score"] = official_score(right, labels["group"], labels["author"])
    has_novelty = not np.isnan(novelty).any()
    found["unknown_auroc"] = auroc(unknown, novelty if has_novelty else -probability.max(1))
    if has_novelty:
        found["unknown_refused"] = np.mean(novelty[unknown] > NOVEL) if unknown.any() else np.nan
        found["known_refused"] = np.mean(novelty[~unknown] > NOVEL)
    return found


@step(version=2)
def evaluation(
    labels: Mapping[str, Any], splits: list[np.ndarray], folds: list[list[Mapping[str, Any]]]
) -> Output:
    """Scores are pooled over the folds of a repeat. An image that isn't tested has class −1."""
    columns = {name: labels[name] for name in ("label", "group", "author")}
    label, fold_of = columns["label"], np.array(splits)
    predicted, novelty = np.full(fold_of.shape, -1), np.full(fold_of.shape, np.nan)
    probability = np.full((*fold_of.shape, label.max() + 1), np.nan)
    fold_accuracy, unknown = np.empty((len(folds), len(folds[0]))), np.zeros(fold_of.shape, bool)
    for repeat, fold in np.ndindex(fold_accuracy.shape):
        (train, test), fit = sides(fold_of[repeat], fold), folds[repeat][fold]
        predicted[repeat, test], probability[repeat, test] = fit["predicted"], fit["probability"]
        novelty[repeat, test] = fit.get("novelty", np.nan)
        unknown[repeat, test] = ~np.isin(label[test], label[train])
        fold_accuracy[repeat, fold] = np.mean(predicted[repeat, test] == label[test])
    by_repeat, top = [], []
    for repeat, tested in enumerate(fold_of >= 0):
        own = [each[repeat, tested] for each in (predicted, probability, novelty, unknown)]
        by_repeat.append(_scores({name: c[tested] for name, c in columns.items()}, *own))
        top.append((ranks(label[tested], *own[:2])[:, None] <= np.arange(1, TOP + 1)).mean(0))
    metrics = [name for name in by_repeat[0] if np.isfinite([r[name] for r in by_repeat]).all()]
    return {
        "metrics": metrics,
        **{name: ("repeat", [each[name] for each in by_repeat]) for name in metrics},
        "accuracy_margin": _mean(1.0 * (predicted == label), fold_of, columns["group"]).margin,
        "top": ("repeat rank", top),
        "fold_accuracy": ("repeat fold", fold_accuracy),
        "fold_of": ("repeat image", fold_of),
        "predicted": ("repeat image", predicted),
        "probability": ("repeat image class", probability),
        **({} if np.isnan(novelty).all() else {"novelty": ("repeat image", novelty)}),
        "fitted": [[fold.get("fitted", {}) for fold in repeat] for repeat in folds],
    }


@step(version=1)
def comparison(
    label: np.ndarray, group: np.ndarray, a: Mapping[str, Any], b: Mapping[str, Any], engine: str
) -> Output:
    fold_of, first, second = a["fold_of"], a["predicted"], b["predicted"]
    lead = _mean(1.0 * (first == label) - (second == label), fold_of, group)
    tested = [(label[t], x[t], y[t]) for t, x, y in zip(fold_of >= 0, first, second, strict=True)]
    return {
        "difference": float(np.mean(a["accuracy"] - b["accuracy"])),
        "margin": lead.margin,
        "t_test_p": lead.test.pvalue,
        "mcnemar_p": ("repeat", [ENGINES[engine].mcnemar(*each).pvalue for each in tested]),
    }


@step(version=1)
def confusions(
    label: np.ndarray, evaluation: Mapping[str, Any], pad: bool, **photos: Any
) -> Output:
    """The commonest mistakes of the first repeat: two such images, and two of the class named."""
    given = Photos(**photos)
    predicted = evaluation["predicted"][0]
    probability = evaluation["probability"][0]
    wrong = (predicted >= 0) & (predicted != label)
    pairs, counts = np.unique(np.c_[label, predicted][wrong], axis=0, return_counts=True)
    order, pictures = np.argsort(-counts, kind="stable")[:PAIRS_SHOWN], []
    for true, named in pairs[order]:
        surest = np.argsort(-np.nan_to_num(probability[:, named]), kind="stable")
        kinds = [(label == true) & (predicted == named), label == named]
        index = np.concatenate([np.resize(surest[kind[surest]], 2) for kind in kinds])
        pictures += [framed(given.image(i), (PICTURE_SIDE, PICTURE_SIDE), pad) for i in index]
    stack = np.array(pictures, np.uint8).reshape(-1, 4, PICTURE_SIDE, PICTURE_SIDE, 3)
    return {
        "classes": ("pair side", pairs[order]),
        "count": ("pair", counts[order]),
        "picture": ("pair example row column colour", stack),
    }


@step(version=1, gpu=True)
def classifying_time(classifier: dict, fold: np.ndarray, test_fold: int, **photos: Any) -> Output:
    """From decoded images to labels. A measurement, so the one result that varies between runs."""
    given, model = Photos(**photos), restore(classifier)
    test = np.random.default_rng(0).permutation(np.flatnonzero(fold == test_fold))
    images = [given.image(i) for i in test[:TIMED_IMAGES]]
    model.classify(images[:1])  # loads and traces
    start = time.perf_counter()
    model.classify(images)
    return measures(seconds_per_image=(time.perf_counter() - start) / len(images))
