"""The paper's augmentation, as one affine transform like that of Keras 2's generator."""

import numpy as np
from scipy.ndimage import affine_transform

ROTATION = 20  # degrees
SHIFT = 0.2  # of the side


def augment(images: np.ndarray, seed: int) -> np.ndarray:
    """One random view of each of (N, S, S, C). A view depends only on its image, index and seed."""
    views, side = np.empty_like(images), images.shape[1]
    centre = np.full(2, (side - 1) / 2)
    draws = np.random.default_rng(seed).uniform(-1, 1, (len(images), 4))
    for image, view, (turn, down, right, flip) in zip(images, views, draws, strict=True):
        angle = np.radians(ROTATION * turn)
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        matrix = rotation * [1, -1 if flip > 0 else 1]
        offset = centre - matrix @ centre + rotation @ [down, right] * SHIFT * side
        for c in range(images.shape[-1]):
            view[..., c] = affine_transform(image[..., c], matrix, offset, order=1, mode="nearest")
    return views
