"""The multiscale distance matrix of a leaf's outline (Hu et al. 2012)."""

from typing import Any

import numpy as np
from contourpy import contour_generator

POINTS = 64


def outline(plant: np.ndarray) -> np.ndarray:
    """Points at equal steps along the longest boundary, as complex numbers."""
    lines: Any = contour_generator(z=np.pad(plant, 1).astype(float), line_type="Separate").lines(
        0.5
    )
    line = np.asarray(max(lines, key=len, default=np.zeros((1, 2)))) @ [1, 1j]
    along = np.r_[0, np.cumsum(np.abs(np.diff(line)))]
    return np.interp(np.arange(POINTS) * along[-1] / POINTS, along, line)


def distance_matrix(points: np.ndarray) -> np.ndarray:
    """Row k holds the distances between points k steps apart, sorted and scaled to the leaf's size.

    So it doesn't change as the leaf is moved, turned, mirrored or enlarged.
    """
    rows = np.sort([np.abs(points - np.roll(points, k)) for k in range(1, POINTS // 2 + 1)])
    return rows / max(rows.mean(), 1e-9)
