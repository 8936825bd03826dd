"""Folds for cross-validation, as each sample's fold number."""

import numpy as np


def shuffled_folds(count: int, folds: int, seed: int) -> np.ndarray:
    """The paper's: one shuffle, cut into consecutive blocks."""
    return (np.arange(count) * folds // count)[np.random.default_rng(seed).permutation(count)]


def grouped_folds(labels: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Whole groups, each dealt to the fold that most lacks its classes.

    scikit-learn's StratifiedGroupKFold shuffles only groups that tie, so that its repeats are
    nearly the same. Here the order is random, with large groups tending to come first.
    """
    label, group = (np.unique(each, return_inverse=True)[1] for each in (labels, groups))
    shares = np.zeros((group.max() + 1, label.max() + 1))
    np.add.at(shares, (group, label), 1 / np.bincount(label)[label])
    order = np.argsort(-shares.sum(1) * np.random.default_rng(seed).random(len(shares)))
    held, fold_of_group = np.zeros((folds, shares.shape[1])), np.empty(len(shares), dtype=int)
    for each in order:
        fold_of_group[each] = fold = np.lexsort((held.sum(1), held @ shares[each]))[0]
        held[fold] += shares[each]
    return fold_of_group[group]
