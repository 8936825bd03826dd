"""The permutation test for saliency maps (Wöber et al. 2021, section 5.2.4).

A pixel's statistic is the smoothed map there; its null is the same after shuffling all pixels.

Shuffling costs more than smoothing, so the N permutations are the cells of a grid: each of
N/16 shuffles is applied to 16 copies of the map that were shuffled beforehand and lie side by
side in the processor's vector lanes. The first shuffle and the first copy are the identity, so
cell (0, 0) is the observed map. Any two other cells are independent and uniform, which gives p
the variance of N separate shuffles. Maps are rounded to 23-bit integers, so that sums and ties
are exact, and equal on CPU and GPU.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from plantbench.devices import Array, array_library, library_of, to_host
from plantbench.errors import InputError
from plantbench.explain import saliency_cpu
from plantbench.explain.lanes import LANES

BLOCK = 2**19  # pixels of permutations held at once


class SaliencyTest(NamedTuple):
    """Both are shaped like the maps."""

    p: np.ndarray  # (1 + #{null ≥ observed}) / (N + 1)
    p_adjusted: np.ndarray  # against each permutation's maximum: holds the family-wise rate


def smooth(maps: Array) -> Array:
    """256 times the 5×5 binomial blur of (B, H, W, ...), mirrored about the edge pixels."""
    xp = library_of(maps)
    for _ in ("rows", "columns"):
        m = maps[:, xp.asarray(_mirrored(maps.shape[1]))]
        maps = m[:, :-4] + m[:, 4:] + 4 * (m[:, 1:-3] + m[:, 3:-1]) + 6 * m[:, 2:-2]
        maps = maps.swapaxes(1, 2)
    return maps


def _mirrored(size: int) -> np.ndarray:
    return np.pad(np.arange(size), 2, mode="reflect")


def _quantise(maps: np.ndarray) -> np.ndarray:
    """Scaled by a power of two, which keeps whole numbers and their ties as they are."""
    above = maps / 2 - maps.min(axis=(1, 2), keepdims=True) / 2  # halved: it can't overflow
    _, exponent = np.frexp(above.max(axis=(1, 2), keepdims=True))
    return np.ldexp(above, 23 - exponent).astype(np.int32)


def tally_with_arrays(copies: Array, shuffles: Array, observed: Array) -> tuple[Array, Array]:
    """What `saliency_cpu.tally` computes, in array operations: the GPU's path."""
    null = smooth(copies[shuffles].reshape(len(shuffles), *observed.shape, LANES))
    return (null >= observed[..., None]).sum(axis=(0, 3)), null.max(axis=(1, 2))


def saliency_test(
    maps: ArrayLike, n_permutations: int = 10_000, seed: int = 0, device: str = "auto"
) -> SaliencyTest:
    """Where a map (H, W), or each of several (B, H, W), has more relevance clustered than chance.

    It shows clustering only: any smooth map has significant pixels, whatever made it. A map's
    result doesn't depend on the others in its batch, nor on the device.
    """
    given = np.asarray(maps, dtype=np.float64)
    if given.ndim not in (2, 3) or min(given.shape[-2:]) < 3:
        raise InputError(f"maps must be (H, W) or (B, H, W), at least 3×3, not {given.shape}")
    if not np.isfinite(given).all():
        raise InputError("maps must be finite, but hold NaN or infinity")
    if n_permutations < 1:
        raise InputError(f"n_permutations must be at least 1, not {n_permutations}")
    xp = array_library(device)
    tally = saliency_cpu.tally if xp is np else tally_with_arrays
    levels = xp.asarray(_quantise(given.reshape(-1, *given.shape[-2:])))
    observed = xp.ascontiguousarray(smooth(levels))
    pixels, cells = given.shape[-2] * given.shape[-1], n_permutations + 1

    rng = np.random.default_rng(seed)
    lanes = saliency_cpu.shuffles(rng, LANES, pixels)
    lanes[0] = np.arange(pixels)
    lanes = xp.asarray(np.ascontiguousarray(lanes.T))
    counts = xp.zeros(observed.shape, dtype=np.int64)
    maxima = xp.empty((len(levels), cells), dtype=np.int32)
    done = 0
    while done < cells:
        # Whole rows of the grid, and last a row that has only some of its lanes.
        rows = max(1, min(BLOCK // pixels, (cells - done) // LANES))
        used = min(LANES, cells - done)
        shuffles = saliency_cpu.shuffles(rng, rows, pixels)
        if done == 0:
            shuffles[0] = np.arange(pixels)
        shuffles = xp.asarray(shuffles)
        for i, level in enumerate(levels):
            copies = level.ravel()[lanes]
            copies[:, used:] = -1  # below every level, so never counted
            reached, highest = tally(copies, shuffles, observed[i])
            counts[i] += reached
            maxima[i, done : done + rows * used] = highest[:, :used].ravel()
        done += rows * used

    maxima.sort(axis=1)
    below = xp.empty_like(counts)
    for i, highest in enumerate(maxima):
        below[i] = xp.searchsorted(highest, observed[i])
    return SaliencyTest(*(to_host(n).reshape(given.shape) / cells for n in (counts, cells - below)))
