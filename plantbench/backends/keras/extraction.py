"""Features from whatever an extractor's factory builds."""

from collections.abc import Callable
from functools import lru_cache

import keras
import numpy as np

from plantbench.backends.factories import Factory
from plantbench.backends.keras.training import apply, scaled


@lru_cache(maxsize=2)
def _built(factory: Factory) -> Callable:
    keras.utils.set_random_seed(0)
    return factory.build()


def features(factory: Factory, images: np.ndarray) -> np.ndarray:
    """Of uint8 images."""
    made = _built(factory)
    if isinstance(made, keras.Model):
        return apply(made, images)
    return np.asarray(made(scaled(images)), dtype=np.float32)


def n_weights(factory: Factory) -> int | None:
    made = _built(factory)
    return made.count_params() if isinstance(made, keras.Model) else None
