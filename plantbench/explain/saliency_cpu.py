"""The permutation test's inner loops, compiled by numba. saliency.py explains the scheme."""

import numpy as np
from numba import njit, uint32, uint64

from plantbench.explain.lanes import LANES, add, count_reaching, load, maximum, store


def shuffles(rng: np.random.Generator, count: int, size: int) -> np.ndarray:
    """(count, size) uniform permutations, several times faster than NumPy's."""
    words = rng.bit_generator.random_raw((count, (size + 1) // 2)).view(np.uint32)
    orders = np.empty((count, size), dtype=np.uint32)
    _fisher_yates(words, orders)
    return orders


@njit(cache=True, nogil=True)
def _fisher_yates(words: np.ndarray, orders: np.ndarray) -> None:
    for row in range(len(orders)):
        order, word = orders[row], words[row]
        for i in range(len(order)):
            j = uint32((uint64(word[i]) * uint64(i + 1)) >> uint64(32))
            order[i] = order[j]
            order[j] = i


@njit(inline="always")
def _mirror(i: int, size: int) -> int:
    return abs(i) if i < size else 2 * size - 2 - i


@njit(cache=True, nogil=True)
def tally(
    copies: np.ndarray, shuffles: np.ndarray, observed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How often each pixel's null reaches `observed` (H, W), and each null's maximum (R, LANES).

    `copies` is (H·W, LANES) and `shuffles` (R, H·W). Adding neighbours four times over gives the
    weights 1, 4, 6, 4, 1. Along a row the partial sums stay in registers; down the columns, in
    `above`. Whatever they hold at an edge has passed through before anything is counted.
    """
    height, width = observed.shape
    counts = np.zeros((height, width), dtype=np.int64)
    maxima = np.full((len(shuffles), LANES), -1, dtype=np.int32)
    above = np.zeros((4 * width, LANES), dtype=np.int32)
    columns = np.array([_mirror(x, width) for x in range(-2, width + 2)], dtype=np.uint32)
    for r in range(len(shuffles)):
        highest = a = b = c = d = load(maxima, r)
        for y in range(-4, height):
            start = uint64(_mirror(y + 2, height) * width)
            for x in range(-4, width):
                value = load(copies, shuffles[r, start + columns[uint64(x + 4)]])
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
                    counts[y, x] += count_reaching(value, observed[y, x])
                    highest = maximum(highest, value)
        store(maxima, r, highest)
    return counts, maxima
