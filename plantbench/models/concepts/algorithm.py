"""Concepts: non-negative factors of a frozen network's feature maps, learned without labels."""

import warnings

import numpy as np

PATCHES = 8000  # that the factors are learned from
STEPS = 60


def learn(patches: np.ndarray, count: int, seed: int) -> np.ndarray:
    """(concepts, channels), from (patches, channels)."""
    from sklearn.decomposition import NMF
    from sklearn.exceptions import ConvergenceWarning

    model = NMF(min(count, *patches.shape), init="nndsvda", max_iter=STEPS, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(patches).components_


def firing(feature_maps: np.ndarray, concepts: np.ndarray) -> np.ndarray:
    """(N, rows, columns, concepts): how much of each concept each patch holds."""
    from sklearn.decomposition import non_negative_factorization

    # A fixed number of steps, so that a patch's amounts don't depend on the other patches.
    amounts, _, _ = non_negative_factorization(
        feature_maps.reshape(-1, feature_maps.shape[-1]),
        H=concepts,
        n_components=len(concepts),
        update_H=False,
        max_iter=STEPS // 2,
        tol=0,
    )
    return amounts.reshape(*feature_maps.shape[:-1], -1)


def pooled(amounts: np.ndarray) -> np.ndarray:
    """(N, concepts). The root evens out the spread of common and of rare concepts."""
    return np.sqrt(amounts.mean((1, 2), dtype=np.float64))
