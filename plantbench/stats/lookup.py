"""How well a label is predicted by looking up one other value of its image."""

import numpy as np

from plantbench.stats.heads import class_weights
from plantbench.stats.outcomes import Outcomes
from plantbench.stats.shortcut import blind_folds


def predicted_by(values: np.ndarray, label: np.ndarray, group: np.ndarray) -> Outcomes:
    """Cross-validated. A value names the class with the greatest share of its images there."""
    kinds, kind = np.unique(values, return_inverse=True)
    folds = blind_folds(group, np.random.default_rng(0))
    predicted = np.empty_like(folds)
    for fold, named in zip(folds, predicted, strict=True):
        for test in (fold == number for number in np.unique(fold)):
            shares = np.zeros((len(kinds), label.max() + 1))
            np.add.at(shares, (kind[~test], label[~test]), class_weights(label[~test]))
            named[test] = shares.argmax(axis=1)[kind[test]]
    return Outcomes(label, group, folds, predicted, balanced=True)
