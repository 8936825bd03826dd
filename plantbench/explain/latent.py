"""What a latent feature does to the image (Wöber et al. 2021, section 5.2.2)."""

from collections.abc import Callable

import numpy as np


def variance_maps(
    codes: np.ndarray,
    decoded_variance: Callable[[np.ndarray], np.ndarray],
    most_samples: int | None = None,
) -> np.ndarray:
    """(features, H, W): each pixel's variance as one feature takes its values in `codes` (N, F).

    The other features stay at their means. For a costly decoder, `most_samples` replaces the N
    values by the means of that many equally filled bins.
    """
    maps = []
    for feature, values in enumerate(codes.T):
        if most_samples is not None and len(values) > most_samples:
            values = np.repeat(np.sort(values), most_samples).reshape(most_samples, -1).mean(1)
        sweep = np.tile(codes.mean(0), (len(values), 1))
        sweep[:, feature] = values
        maps.append(decoded_variance(sweep).sum(-1))
    return np.array(maps, dtype=np.float32)
