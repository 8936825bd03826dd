"""Clusters of similar classes, and routing an image to the nearest (Hamrouni et al. 2021)."""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, ward

from plantbench.stats.heads import class_means, squared_distances


def cluster_classes(means: np.ndarray, classes_each: int | None) -> tuple[np.ndarray, np.ndarray]:
    """k-means of class means (C, F): each one's cluster, and the centroids. None is one cluster.

    It starts from Ward's clusters and not at random, so that a new class seldom moves the others.
    """
    count = max(1, round(len(means) / (classes_each or np.inf)))
    cluster = cut_tree(ward(means), count)[:, 0] if count > 1 else np.zeros(len(means), dtype=int)
    for _ in range(100):
        centroids = class_means(means, cluster, cluster.max() + 1)
        before = cluster
        cluster = np.unique(squared_distances(means, centroids).argmin(1), return_inverse=True)[1]
        if np.array_equal(before, cluster):
            break
    return cluster, centroids


def routed(
    x: np.ndarray, centroids: np.ndarray, cluster: np.ndarray, routes: int = 1
) -> np.ndarray:
    """(N, C): the classes of each image's nearest clusters. A class in cluster −1 is never one."""
    nearest = np.argsort(squared_distances(x, centroids), axis=1)[:, :routes]
    return (nearest[:, :, None] == cluster).any(1)
