"""A classifier of which only the outputs can be had."""

from collections.abc import Callable

import numpy as np

from plantbench.backends import conventions
from plantbench.backends.conventions import Preprocessing


class BlackBox:
    """`forward` goes from any number of preprocessed images, with their channels last, to rows."""

    def __init__(
        self,
        forward: Callable[[np.ndarray], np.ndarray],
        shape: tuple[int, int],
        preprocessing: Preprocessing,
        n_weights: int | None = None,
    ) -> None:
        self._forward, self._preprocessing, self._n_weights = forward, preprocessing, n_weights
        trial = conventions.trial_images(shape)
        self._gives_probabilities = conventions.gives_probabilities(self._outputs, trial)

    def _outputs(self, images: np.ndarray) -> np.ndarray:
        return self._forward(self._preprocessing.applied(images)).astype(np.float64)

    def logits(self, images: np.ndarray) -> np.ndarray:
        """Of uint8 images."""
        outputs = self._outputs(images / np.float32(255))
        return conventions.as_logits(outputs, self._gives_probabilities)

    def n_weights(self) -> int | None:
        return self._n_weights
