"""Folds that keep sites apart. A site is any value of a column: a field, a day or a camera."""

from typing import NamedTuple

import numpy as np

from plantbench.data.splits import NEVER_TESTED, grouped_folds

EACH_ALONE = 8  # so many sites, or fewer, are held out one at a time
MOST_LOST, PARTS = 1 / 3, 3


class SiteFolds(NamedTuple):
    """For each image. Both are negative where the site isn't known."""

    block: np.ndarray  # the sites of one are held out together
    fold: np.ndarray  # which tests it. Negative too if nothing could be learned for it

    def sides(self, number: int, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the training and the test images, which share no site and no group."""
        test = self.fold == number
        elsewhere = (self.block >= 0) & ~np.isin(self.block, self.block[test])
        return elsewhere & ~np.isin(group, group[test]), test


def _share_lost(block: np.ndarray, group: np.ndarray) -> float:
    """Of a fold's training images, at worst, since their groups are at its test sites too."""
    tests = (block == each for each in np.unique(block))
    return max(np.isin(group[~test], group[test]).mean() for test in tests)


def site_folds(
    label: np.ndarray, group: np.ndarray, site: np.ndarray, folds: int, seed: int
) -> SiteFolds:
    """Many sites are dealt to so many `folds`. The `site` is empty where it isn't known.

    If the same plants come back at each site, as on each day of a trial, a site's are tested a
    part at a time, so that there are others to train on.
    """
    known = site != ""
    block, part = np.full(len(site), NEVER_TESTED), np.zeros(len(site), dtype=int)
    block[known] = np.unique(site[known], return_inverse=True)[1]
    if block.max() >= EACH_ALONE:
        block[known] = grouped_folds(label[known], site[known], folds, seed)
    if _share_lost(block[known], group[known]) > MOST_LOST:
        part = grouped_folds(label, group, PARTS, seed)
    turns = SiteFolds(block, np.where(known, block * PARTS + part, NEVER_TESTED))

    fold = np.full(len(site), NEVER_TESTED)
    for turn in np.unique(turns.fold[known]):
        train, test = turns.sides(turn, group)
        if len(set(label[train])) > 1 and np.isin(label[test], label[train]).any():
            fold[test] = fold.max() + 1
    return SiteFolds(block, fold)


def scorable(label: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """The test images whose class is among the training images'."""
    return test & np.isin(label, label[train])


def can_be_scored(found: SiteFolds, label: np.ndarray, group: np.ndarray) -> bool:
    """Whether two classes are each learned at some sites and tested at others."""
    sides = [found.sides(number, group) for number in range(found.fold.max() + 1)]
    return len({each for pair in sides for each in label[scorable(label, *pair)]}) > 1
