"""One shuffle from one key. numba compiles it for the CPU, and CuPy for the GPU."""

import numpy as np

from plantbench.plumbing.devices import Array

# SplitMix64 (Steele, Lea and Flood 2014), of which only the upper half is used.
STRIDE = np.uint64(0x9E3779B97F4A7C15)
FIRST, SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def fisher_yates(state: np.uint64, order: Array) -> None:
    for i in range(order.size):
        state += STRIDE
        word = (state ^ (state >> np.uint64(30))) * FIRST
        word = (word ^ (word >> np.uint64(27))) * SECOND
        j = np.uint32(((word >> np.uint64(32)) * np.uint64(i + 1)) >> np.uint64(32))
        order[i] = order[j]
        order[j] = np.uint32(i)
