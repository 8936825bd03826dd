"""Trying a user's factory on a tiny batch, before anything is queued. In a child process."""

import inspect
import os
import traceback
from contextlib import suppress

import numpy as np

from plantbench.errors import InputError
from plantbench.models.factories import Factory


def _check_classifier(factory: Factory, n_classes: int, images: np.ndarray, trains: bool) -> None:
    import keras

    from plantbench.explain.attribution.attribute import attribute
    from plantbench.models.networks import finetune

    with factory.function() as build:
        parameters = inspect.signature(build).parameters
    if len(parameters) == 1:
        raise TypeError('it must take (input_shape, n_classes), or else have kind = "extractor"')
    if not isinstance(model := factory(n_classes), keras.Model):
        raise TypeError(f"it must return a Keras model, not {type(model).__name__}")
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
        trunk = finetune.trunk(factory, n_classes)
        inputs = images if trunk is None else trunk(images)
        finetune.head(factory, n_classes, 1e-3).train_on_batch(inputs, np.arange(len(images)))


def _check_extractor(factory: Factory, images: np.ndarray) -> None:
    from plantbench.steps.frozen import extractor

    features = extractor(factory)((images * 255).astype(np.uint8))
    if features.ndim not in (2, 4) or len(features) != len(images):
        raise ValueError(
            f"for {len(images)} images it gives {features.shape}, not a row or maps for each"
        )
    if not np.isfinite(features).all():
        raise ValueError("its features aren't finite")


def breach(description: dict, kind: str, n_classes: int) -> str | None:
    """What is wrong with it, in one line. `kind` is "classifier", "extractor" or "saved"."""
    for descriptor in (1, 2):  # TensorFlow's greetings would bury the message
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    factory = Factory.described(description)
    images = np.random.default_rng(0).random((2, *factory.shape, 3), dtype="float32")
    try:
        if kind == "extractor":
            _check_extractor(factory, images)
        else:
            _check_classifier(factory, n_classes, images, trains=kind == "classifier")
    except Exception as error:  # their code may raise anything
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [
            f
            for f in frames
            if f.filename.startswith(factory.folders) and "-packages" not in f.filename
        ]
        theirs = [f for f in theirs if f"{os.sep}plantbench{os.sep}" not in f.filename]
        where = f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
        return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}{where}"
    return None
