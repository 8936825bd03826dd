"""The permutation test's inner loops, compiled by numba. saliency.py explains the scheme."""

import numpy as np
from numba import njit, uint64

from plantbench.explain.lanes import LANES, add, count_reaching, load, maximum, store
from plantbench.explain.shuffling import fisher_yates

SHUFFLED_PIXELS, MAP_PIXELS = 2**21, 2**14  # held at once

_fisher_yates = njit(fisher_yates)


@njit(cache=True, nogil=True)
def shuffles(keys: np.ndarray, size: int) -> np.ndarray:
    """A uniform permutation for each key, several times faster than NumPy's."""
    orders = np.empty((len(keys), size), dtype=np.uint32)
    for row in range(len(keys)):
        _fisher_yates(keys[row], orders[row])
    return orders


@njit(cache=True, nogil=True)
def tally(
    copies: np.ndarray,
    shuffles: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    observed: np.ndarray,
    cells: int,
) -> tuple[np.ndarray, np.ndarray]:
    """How often each pixel's null reaches `observed` (B, H, W), and each null's maximum.

    `copies` is (B, H·W, LANES), `shuffles` (R, H·W) and the maxima (B, R, LANES). `rows` and
    `columns` number the pixels with two mirrored ones at each end. Only the first `cells` of the
    R × LANES nulls are counted.

    Adding neighbours four times over gives the weights 1, 4, 6, 4, 1. Along a row the partial sums
    stay in registers; down the columns, in `above`. Whatever they hold at an edge has passed
    through before anything is counted.
    """
    count, height, width = observed.shape
    counts = np.zeros(observed.shape, dtype=np.int64)
    maxima = np.full((count, len(shuffles), LANES), -1, dtype=np.int32)
    above = np.zeros((4 * width, LANES), dtype=np.int32)
    for which, r in np.ndindex(count, len(shuffles)):
        copy, order, least, reached = copies[which], shuffles[r], observed[which], counts[which]
        used = cells - r * LANES
        if used < LANES:
            copy = copy.copy()
            copy[:, used:] = -1  # below every level
        highest = a = b = c = d = load(maxima[which], r)
        for y in range(-4, height):
            start = uint64(rows[y + 4] * width)
            for x in range(-4, width):
                value = load(copy, order[start + uint64(columns[uint64(x + 4)])])
                a, value = value, add(value, a)
                b, value = value, add(value, b)
                c, value = value, add(value, c)
                d, value = value, add(value, d)
                if x < 0:
                    continue
                for slot in range(4):
                    before = load(above, 4 * x + slot)
                    store(above, 4 * x + slot, value)
                    value = add(value, before)
                if y >= 0:
                    reached[y, x] += count_reaching(value, least[y, x])
                    highest = maximum(highest, value)
        store(maxima[which], r, highest)
    return counts, maxima
