"""Whether features predict the label better than chance, when images come in groups."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from plantbench.data.splits import sides
from plantbench.stats.heads import FINE, Detail, KernelRidge
from plantbench.stats.metrics import balanced_accuracy
from plantbench.stats.outcomes import Outcomes

AT_ONCE = 2**23  # targets
FOLDS, FEW_GROUPS = 5, 20  # with few, each is a fold
MOST_REPEATS, MANY_IMAGES = 5, 1500  # among many, the luck of the folds hardly matters


class PermutationTest(NamedTuple):
    p: float
    least_p: float  # that so many groups could give
    outcomes: Outcomes  # with the true labels
    shuffled: np.ndarray  # balanced accuracies


def blind_folds(group: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(repeats, images). They ignore the labels, so the true ones have no advantage over others."""
    names, member = np.unique(group, return_inverse=True)
    if len(names) <= FEW_GROUPS:
        return rng.permutation(len(names))[None, member]
    repeats = np.clip(MANY_IMAGES // len(group), 1, MOST_REPEATS)
    return np.array([(rng.permutation(len(names)) % FOLDS)[member] for _ in range(repeats)])


def _log_arrangements(label: np.ndarray) -> float:
    return math.lgamma(len(label) + 1) - sum(math.lgamma(n + 1) for n in np.bincount(label))


def _arrangements(label: np.ndarray) -> Iterator[np.ndarray]:
    """Every distinct order of these labels."""
    first, rest = label[label == label[0]], label[label != label[0]]
    if not len(rest):
        yield label
        return
    for places in combinations(range(len(label)), len(first)):
        is_first = np.isin(np.arange(len(label)), places)
        for others in _arrangements(rest):
            arranged = np.full(len(label), label[0])
            arranged[~is_first] = others
            yield arranged


def units_of(label: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A unit is a group's images of one class. Gives each unit's label, and each image's unit."""
    _, member = np.unique(group, return_inverse=True)
    units, unit = np.unique(np.column_stack([member, label]), axis=0, return_inverse=True)
    return units[:, 1], unit


def shuffles(
    label: np.ndarray, group: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """(N, count) labels, in which units move as one. If there are fewer, all but the true one."""
    own, unit = units_of(label, group)
    if _log_arrangements(own) < math.log(count + 1.5):
        others = [each for each in _arrangements(own) if (each != own).any()]
        return np.reshape(others, (-1, len(own))).astype(int).T[unit]
    return rng.permuted(np.repeat(own[:, None], count, axis=1), axis=0)[unit]


def _least_p(label: np.ndarray, group: np.ndarray, is_refitted: bool) -> float:
    """Classes with equally many units can swap their names, which a refitted model follows."""
    own, _ = units_of(label, group)
    _, alike = np.unique(np.unique(own, return_counts=True)[1], return_counts=True)
    renamings = sum(math.lgamma(n + 1) for n in alike) if is_refitted else 0
    return math.exp(renamings - _log_arrangements(own))


def _predictions(
    x: np.ndarray, labels: np.ndarray, fold: np.ndarray, seed: int, detail: Detail
) -> np.ndarray:
    """Cross-validated, for each column of labels."""
    predicted, n_classes = np.full(labels.shape, -1, dtype=np.int16), labels.max() + 1
    at_once = max(1, AT_ONCE // (len(x) * n_classes))
    for number in range(fold.max() + 1):
        train, test = sides(fold, number)
        model, solver = KernelRidge.unlabelled(x[train], seed, detail)
        solver, design = solver.astype(np.float32), model.similarities(x[test]).astype(np.float32)
        for start in range(0, labels.shape[1], at_once):
            columns = slice(start, start + at_once)
            targets = KernelRidge.targets(labels[train, columns], n_classes)
            logits = design @ (solver @ targets.reshape(len(targets), -1))
            predicted[test, columns] = logits.reshape(len(design), -1, n_classes).argmax(axis=-1)
    return predicted


def permutation_test(
    x: np.ndarray,
    label: np.ndarray,
    group: np.ndarray,
    count: int,
    seed: int,
    fold: np.ndarray | None = None,
    detail: Detail = FINE,
) -> PermutationTest:
    """Of the cross-validated balanced accuracy (Ojala and Garriga 2010), by default in blind folds.

    Each fold is refitted for each shuffle. Shuffling against fixed predictions would be cheaper,
    but folds share training images, and that test rejects too often. Images that only train keep
    their labels, so that every shuffle tests the same classes.
    """
    rng = np.random.default_rng(seed)
    folds = blind_folds(group, rng) if fold is None else fold[None]
    tested = folds[0] >= 0
    others = shuffles(label[tested], group[tested], count, rng)
    labels = np.repeat(label[:, None], 1 + others.shape[1], axis=1)
    labels[tested, 1:] = others
    predicted = np.array([_predictions(x, labels, each, seed, detail) for each in folds])
    truth = labels[tested]
    accuracy = np.mean([balanced_accuracy(truth, each[tested] == truth) for each in predicted], 0)
    return PermutationTest(
        p=float(np.mean(accuracy >= accuracy[0] - 1e-12)),
        least_p=_least_p(label[tested], group[tested], is_refitted=folds.max() > 0),
        outcomes=Outcomes(label, group, folds, predicted[..., 0], balanced=True),
        shuffled=accuracy[1:],
    )
