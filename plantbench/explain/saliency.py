"""The permutation test for saliency maps (Wöber et al. 2021, section 5.2.4).

A pixel's statistic is the smoothed map there; its null is the same after shuffling all pixels.

Shuffling costs more than smoothing, so the N permutations are the cells of a grid: each of
N/16 shuffles is applied to 16 copies of the map that were shuffled beforehand and lie side by
side in the processor's vector lanes. The first shuffle and the first copy are the identity, so
cell (0, 0) is the observed map. Any two other cells are independent and uniform, which gives p
the variance of N separate shuffles. Maps are rounded to 23-bit integers, so that sums and ties
are exact, and equal on CPU and GPU.
"""

import math
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from plantbench.errors import InputError
from plantbench.explain.lanes import LANES
from plantbench.plumbing.devices import Array, array_library, library_of, to_host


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
    return np.pad(np.arange(size, dtype=np.int32), 2, mode="reflect")


def _quantise(maps: Array) -> Array:
    """Scaled by a power of two, which keeps whole numbers and their ties as they are."""
    xp = library_of(maps)
    above = maps / 2 - maps.min(axis=(1, 2), keepdims=True) / 2  # halved: it can't overflow
    _, exponent = xp.frexp(above.max(axis=(1, 2), keepdims=True))
    return xp.ldexp(above, 23 - exponent).astype(np.int32)


def _kernels(xp: ModuleType) -> ModuleType:
    if xp is np:
        from plantbench.explain import saliency_cpu

        return saliency_cpu
    from plantbench.explain import saliency_gpu

    return saliency_gpu


def _null(levels: Array, observed: Array, cells: int, seed: int) -> tuple[Array, Array]:
    """Over the grid's `cells`: how many reach each observed pixel, and each one's maximum."""
    xp, pixels = library_of(levels), levels[0].size
    kernels = _kernels(xp)
    edges = [xp.asarray(_mirrored(side)) for side in levels.shape[1:]]
    keys = np.random.default_rng(seed).bit_generator.random_raw(LANES + math.ceil(cells / LANES))
    counts = xp.zeros(observed.shape, dtype=np.int64)
    maxima = xp.empty((len(levels), len(keys) - LANES, LANES), dtype=np.int32)
    rows_at_once = max(1, kernels.SHUFFLED_PIXELS // pixels)
    maps_at_once = max(1, kernels.MAP_PIXELS // max(pixels, 128))
    for first in range(0, maxima.shape[1], rows_at_once):
        own = keys[LANES + first :][:rows_at_once]
        lanes, shuffles = xp.split(kernels.shuffles(np.r_[keys[:LANES], own], pixels), [LANES])
        lanes[0] = xp.arange(pixels)
        if first == 0:
            shuffles[0] = lanes[0]
        for part in (slice(i, i + maps_at_once) for i in range(0, len(levels), maps_at_once)):
            copies = levels[part].reshape(-1, pixels).take(lanes.T, axis=1)
            reached, maxima[part, first : first + len(own)] = kernels.tally(
                copies, shuffles, *edges, observed[part], cells - first * LANES
            )
            counts[part] += reached
    return counts, maxima.reshape(len(levels), -1)[:, :cells]


def _reaching(maxima: Array, observed: Array) -> Array:
    """For each pixel, how many of its map's `maxima` reach it. All maps share one search."""
    xp, (count, cells) = library_of(maxima), maxima.shape
    number = xp.arange(count)[:, None]
    ranked = xp.sort((maxima + (number << 32)).ravel())
    return (number + 1) * cells - ranked.searchsorted(observed.reshape(count, -1) + (number << 32))


def saliency_test(
    maps: ArrayLike, n_permutations: int = 10_000, seed: int = 0, device: str = "auto"
) -> SaliencyTest:
    """Where a map (H, W), or each of several (B, H, W), has more relevance clustered than chance.

    It shows clustering only: any smooth map has significant pixels, whatever made it. A map's
    result doesn't depend on the others in its batch, nor on the device.
    """
    given = np.asarray(maps, dtype=np.float64)
    if given.ndim not in (2, 3) or min(given.shape[-2:]) < 3 or not given.size:
        raise InputError(f"maps must be (H, W) or (B, H, W), at least 3×3, not {given.shape}")
    if not np.isfinite(given).all():
        raise InputError("maps must be finite, but hold NaN or infinity")
    if n_permutations < 1:
        raise InputError(f"n_permutations must be at least 1, not {n_permutations}")
    levels = _quantise(array_library(device).asarray(given.reshape(-1, *given.shape[-2:])))
    observed, cells = smooth(levels).copy(order="C"), n_permutations + 1
    counts, maxima = _null(levels, observed, cells, seed)
    shares = (n / cells for n in (counts, _reaching(maxima, observed)))
    return SaliencyTest(*(to_host(share).reshape(given.shape) for share in shares))
