"""Joining groups that have something in common."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def components(size: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For each of `size` items, the first that a chain of links a–b joins it to."""
    links = coo_array((np.ones(len(a)), (a, b)), shape=(size, size))
    component = connected_components(links, directed=False)[1]
    return np.unique(component, return_index=True)[1][component]


def joined(groups: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Each sample's group, where groups that have a value of `shared` in common are the first."""
    names, group = np.unique(groups, return_inverse=True)
    values, value = np.unique(shared, return_inverse=True)
    return names[components(len(names) + len(values), group, len(names) + value)[group]]
