"""Whether features predict the label better than chance, when images come in groups."""

import numpy as np

from plantbench.data.splits import sides
from plantbench.stats.heads import KernelRidge
from plantbench.stats.metrics import balanced_accuracy

AT_ONCE = 2**23  # targets


def shuffles(
    label: np.ndarray, group: np.ndarray, fold: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """(N, count) labels. A group's images of one class move as one, and stay in their fold."""
    group = np.unique(group, return_inverse=True)[1]
    units, unit = np.unique(np.c_[fold, group, label], axis=0, return_inverse=True)
    shuffled = np.repeat(units[:, 2:], count, axis=1)
    for each in np.unique(fold):
        shuffled[units[:, 0] == each] = rng.permuted(shuffled[units[:, 0] == each], axis=0)
    return shuffled[unit]


def permutation_test(
    x: np.ndarray,
    label: np.ndarray,
    group: np.ndarray,
    fold: np.ndarray,
    count: int,
    seeds: list[int],
) -> tuple[float, np.ndarray]:
    """The p of the cross-validated balanced accuracy, and that accuracy: true first, then shuffled.

    Each fold is refitted for each shuffle. Shuffling against fixed predictions would be cheaper,
    but folds share training images, and that test rejects too often.
    """
    n_classes, tested = label.max() + 1, fold >= 0
    labels = np.c_[label, shuffles(label, group, fold, count, np.random.default_rng(seeds))]
    right = np.zeros(labels.shape, dtype=bool)
    for test_fold, seed in enumerate(seeds):
        train, test = sides(fold, test_fold)
        model, solver = KernelRidge.unlabelled(x[train], seed)
        solver, design = solver.astype(np.float32), model.similarities(x[test]).astype(np.float32)
        step = max(1, AT_ONCE // (len(x) * n_classes))
        for columns in (slice(start, start + step) for start in range(0, count + 1, step)):
            targets = KernelRidge.targets(labels[train, columns], n_classes)
            logits = design @ (solver @ targets.reshape(len(targets), -1))
            predicted = logits.reshape(len(design), -1, n_classes).argmax(-1)
            right[test, columns] = predicted == labels[test, columns]
    accuracy = balanced_accuracy(labels[tested], right[tested])
    return float(np.mean(accuracy >= accuracy[0] - 1e-12)), accuracy
