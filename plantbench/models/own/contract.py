"""Trying a user's factory on a tiny batch, before anything is queued. In a child process."""

import inspect
import os
from contextlib import suppress

import numpy as np

from plantbench.backends.factories import Factory, UserFactory
from plantbench.errors import InputError, located


def _try_classifier(factory: Factory, n_classes: int, images: np.ndarray, trains: bool) -> None:
    import keras

    from plantbench.backends.keras import finetune
    from plantbench.explain.attribution.attribute import attribute

    if isinstance(factory, UserFactory):
        with factory.function() as build:
            parameters = inspect.signature(build).parameters
        if len(parameters) == 1:
            raise TypeError(
                'it must take (input_shape, n_classes), or else have kind = "extractor"'
            )
    if not isinstance(model := factory.build(n_classes), keras.Model):
        raise TypeError(
            f"it must return a Keras model, or import torch and return its module, not "
            f"{type(model).__name__}"
        )
    outputs = keras.ops.convert_to_numpy(model(images))
    is_one_unit = not trains and n_classes == 2 and outputs.shape[1:] == (1,)
    if outputs.shape != (len(images), n_classes) and not is_one_unit:
        raise ValueError(f"it gives {outputs.shape[1:]} outputs, but there are {n_classes} classes")
    if not np.isfinite(outputs).all():
        raise ValueError("its outputs aren't finite")
    with suppress(InputError):  # then its maps are by occlusion
        attribute(model, images, "gradient")
    if trains:
        if not model.trainable_weights:
            raise ValueError('it has nothing to train. Is it a kind = "extractor"?')
        again: keras.Model = factory.build(n_classes)
        if set(map(id, model.trainable_weights)) & set(map(id, again.trainable_weights)):
            raise ValueError(
                "it gives the same layers each time, so one fold's training would reach the next "
                "one's test. Create them inside the function"
            )
        trunk = finetune.trunk(factory, n_classes)
        inputs = images if trunk is None else trunk(images)
        finetune.head(factory, n_classes, 1e-3).train_on_batch(inputs, np.arange(len(images)))


def check_features(features: np.ndarray, count: int) -> None:
    if features.ndim not in (2, 4) or len(features) != count:
        raise ValueError(
            f"for {count} images it gives {features.shape}, not a row or maps for each"
        )
    if not np.isfinite(features).all():
        raise ValueError("its features aren't finite")


def _try_extractor(factory: Factory, images: np.ndarray) -> None:
    from plantbench.backends.keras import extraction

    check_features(extraction.features(factory, (images * 255).astype(np.uint8)), len(images))


def first_fault(factory: Factory, kind: str, n_classes: int) -> str | None:
    """What is wrong with it, in one line. `kind` is "classifier", "extractor" or "saved"."""
    for descriptor in (1, 2):  # TensorFlow's greetings would bury the message
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    images = np.random.default_rng(0).random((2, *factory.shape, 3), dtype="float32")
    try:
        if kind == "extractor":
            _try_extractor(factory, images)
        else:
            _try_classifier(factory, n_classes, images, trains=kind == "classifier")
    except Exception as error:  # their code may raise anything
        return located(error, factory.folders if isinstance(factory, UserFactory) else ())
    return None
