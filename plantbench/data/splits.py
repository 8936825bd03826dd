"""Splits, as each sample's fold number. A single split tests fold 0."""

import hashlib

import numpy as np

NEVER_TESTED, UNUSED = -1, -2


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


def _members(group: np.ndarray) -> list[np.ndarray]:
    """The rows of each group, where those are numbered from 0."""
    return np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])


def held_out(
    labels: np.ndarray, groups: np.ndarray, share: float, seed: int, split_lone: bool = False
) -> np.ndarray:
    """A mask of whole groups with about this share of each class, and never more than half of one.

    With `split_lone`, a class that has no group to spare gives single images instead. The order
    comes from the groups' names, so that a new class leaves the others' choice as it was.
    """
    label, group = (np.unique(each, return_inverse=True)[1] for each in (labels, groups))
    sizes = np.bincount(label)
    held, chosen = np.zeros(len(sizes)), np.zeros(len(label), dtype=bool)
    members = _members(group)
    members.sort(key=lambda rows: hashlib.sha256(f"{seed} {groups[rows[0]]}".encode()).digest())
    for wanted, most in [(share, min(1.5 * share, max(share, 0.5))), (1e-9, 0.5)]:
        for rows in (rows for rows in members if not chosen[rows[0]]):
            added = np.bincount(label[rows], minlength=len(sizes))
            needed, fitting = held < wanted * sizes, held + added <= most * sizes
            if needed[added > 0].any() and fitting[added > 0].all():
                chosen[rows], held = True, held + added
    for each in np.flatnonzero((held == 0) & (sizes > 1)) if split_lone else ():
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(label == each))
        chosen[rows[: max(1, round(share * len(rows)))]] = True
    return chosen


def fold_numbers(trains: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """From (folds, images) masks to each image's fold. `sides` undoes it."""
    untested = np.where(trains.any(axis=0), NEVER_TESTED, UNUSED)
    return np.where(tests.any(axis=0), tests.argmax(axis=0), untested)


def sides(fold: np.ndarray, test_fold: int) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the training and the test images."""
    return (fold != test_fold) & (fold != UNUSED), fold == test_fold


def some_of_each_class(
    labels: np.ndarray, groups: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """A mask of so many images of each class, from groups that hold at most two thirds of any.

    With the same `rng`, a smaller count's are mostly among a larger one's.
    """
    label, group = (np.unique(each, return_inverse=True)[1] for each in (labels, groups))
    sizes, chosen = np.bincount(label), np.zeros(len(label), dtype=bool)
    used, taken = np.zeros((2, len(sizes)), dtype=int)
    members = _members(group)
    for rows in (members[each] for each in rng.permutation(len(members))):
        added = np.bincount(label[rows], minlength=len(sizes))
        if (taken < count)[added > 0].any() and (3 * (used + added) <= 2 * sizes).all():
            used += added
            for row in rows:
                chosen[row] = taken[label[row]] < count
                taken[label[row]] += chosen[row]
    return chosen
