"""Recurring kinds of map, by spectral relevance analysis (SpRAy; Lapuschkin et al. 2019)."""

import numpy as np
from scipy.linalg import eigh
from sklearn.cluster import KMeans
from sklearn.neighbors import kneighbors_graph

NEIGHBOURS, MOST_PATTERNS = 10, 8


def patterns(maps: np.ndarray, seed: int) -> np.ndarray:
    """Each map's cluster. Their number is at the widest gap in the neighbour graph's spectrum."""
    most = min(MOST_PATTERNS, len(maps) // NEIGHBOURS)
    if most < 2:
        return np.zeros(len(maps), dtype=int)
    rows = maps.reshape(len(maps), -1)
    rows = np.sqrt(rows / np.maximum(rows.sum(1, keepdims=True), 1e-30))  # where, not how much
    links = kneighbors_graph(rows, NEIGHBOURS).toarray().astype(np.float32)
    links = np.maximum(links, links.T)
    links /= np.sqrt(np.outer(links.sum(1), links.sum(1)))
    values, vectors = eigh(links, subset_by_index=(len(maps) - most - 1, len(maps) - 1))
    least = min(3, most)  # the first gaps are always wide, and say little
    count = least + int(np.argmax(-np.diff(values[::-1])[least - 1 :]))
    points = vectors[:, -count:] / (np.linalg.norm(vectors[:, -count:], axis=1)[:, None] + 1e-12)
    return KMeans(count, n_init=10, random_state=seed).fit_predict(points)
