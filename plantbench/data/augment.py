"""The paper's augmentation, as one affine transform that repeats the edge pixels."""

import numpy as np

ROTATION = 20  # degrees
SHIFT = 0.2  # of the side


def augment(images: np.ndarray, seed: int) -> np.ndarray:
    """One random view of each of (N, S, S, C). A view depends only on its image, index and seed."""
    views, side = np.empty_like(images), images.shape[1]
    centre, pixels = np.full(2, (side - 1) / 2), np.moveaxis(np.indices((side, side)), 0, -1)
    draws = np.random.default_rng(seed).uniform(-1, 1, (len(images), 4))
    for image, view, (turn, down, right, flip) in zip(images, views, draws, strict=True):
        angle = np.radians(ROTATION * turn)
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        matrix = rotation * [1, -1 if flip > 0 else 1]
        offset = centre - matrix @ centre + rotation @ [down, right] * SHIFT * side
        # The nearest pixel: interpolation would blur every view, and sharp test images would then
        # look foreign to the network.
        source = np.clip(np.rint(pixels @ matrix.T + offset), 0, side - 1).astype(int)
        view[...] = image[source[..., 0], source[..., 1]]
    return views
