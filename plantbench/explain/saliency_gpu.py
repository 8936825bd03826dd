"""The permutation test's inner loops, compiled by CuPy. saliency.py explains the scheme."""

import math
import warnings

import cupy
import numpy as np
from cupyx import jit

from plantbench.explain.lanes import LANES
from plantbench.explain.shuffling import fisher_yates
from plantbench.plumbing.devices import Array

SHUFFLED_PIXELS, MAP_PIXELS = 2**26, 2**22  # held at once
COLUMNS = 16  # in a block of threads

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # that this is experimental
    rawkernel, on_device = jit.rawkernel(), jit.rawkernel(device=True)
_fisher_yates = on_device(fisher_yates)


@rawkernel
def _shuffle(keys: Array, orders: Array) -> None:
    _fisher_yates(keys[jit.blockIdx.x], orders[jit.blockIdx.x])


def shuffles(keys: np.ndarray, size: int) -> Array:
    orders = cupy.empty((len(keys), size), dtype=np.uint32)
    _shuffle((len(keys),), (1,), (cupy.asarray(keys), orders))
    return orders


@rawkernel
def _tally(
    copies: Array,
    shuffles: Array,
    rows: Array,
    columns: Array,
    observed: Array,
    cells: int,
    counts: Array,
    maxima: Array,
) -> None:
    """A thread goes down one column of one lane, with the partial sums in its registers."""
    shuffle, which = np.int32(jit.blockIdx.x), np.int32(jit.blockIdx.z)
    x, lane = np.int32(jit.blockIdx.y * COLUMNS + jit.threadIdx.y), np.int32(jit.threadIdx.x)
    if x >= observed.shape[2] or shuffle * LANES + lane >= cells:
        return
    copy = copies[which]
    order = shuffles[shuffle]
    x0, x1, x2, x3, x4 = columns[x], columns[x + 1], columns[x + 2], columns[x + 3], columns[x + 4]
    a, b, c, d, highest = (
        0 * x,
        0 * x,
        0 * x,
        0 * x,
        0 * x,
    )  # variables, which a plain 0 would not be
    for step in range(np.int32(rows.size)):
        row = order[rows[step]]
        e = copy[row[x0], lane] + copy[row[x4], lane] + 6 * copy[row[x2], lane]
        e += 4 * (copy[row[x1], lane] + copy[row[x3], lane])
        if step >= 4:
            value = a + e + 4 * (b + d) + 6 * c
            highest = max(highest, value)
            if value >= observed[which, step - 4, x]:
                jit.atomic_add(counts[which, step - 4, x], lane, 1)
        a, b, c, d = b, c, d, e
    jit.atomic_max(maxima[which, shuffle], lane, highest)


def tally(
    copies: Array, shuffles: Array, rows: Array, columns: Array, observed: Array, cells: int
) -> tuple[Array, Array]:
    """As `saliency_cpu.tally`."""
    counts = cupy.zeros((*observed.shape, LANES), dtype=np.int32)
    maxima = cupy.full((len(copies), len(shuffles), LANES), -1, dtype=np.int32)
    grid = len(shuffles), math.ceil(observed.shape[2] / COLUMNS), len(copies)
    orders = shuffles.reshape(-1, *observed.shape[1:])
    _tally(grid, (LANES, COLUMNS), (copies, orders, rows, columns, observed, cells, counts, maxima))
    return counts.sum(-1), maxima
