"""A user's trained .keras file, which is tested as it is."""

import hashlib
import json
import zipfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from plantbench.backends.factories import Factory
from plantbench.core.network import logits_of
from plantbench.core.predictor import Fit, Predictions
from plantbench.core.shards import Shards, gathered
from plantbench.engine.task import gpu_step
from plantbench.errors import InputError
from plantbench.models.fine_tuned.predictor import KerasPredictor

if TYPE_CHECKING:
    import keras


def _first_input_shape(config: object) -> list[int | None]:
    """In a .keras file's description, which is read without loading Keras."""
    if isinstance(config, dict):
        return config.get("batch_shape") or _first_input_shape(list(config.values()))
    for each in config if isinstance(config, list) else ():
        if found := _first_input_shape(each):
            return found
    return []


class KerasFile(Factory):
    sha256: str
    white: int
    file: str = field(compare=False)

    @classmethod
    def at(cls, file: Path, white: int, usual_shape: tuple[int, int]) -> Self:
        """With the shape of input that it was saved with, if it has one."""
        try:
            with zipfile.ZipFile(file) as archive:
                sides = _first_input_shape(json.loads(archive.read("config.json")))[1:3]
            sha256 = hashlib.sha256(file.read_bytes()).hexdigest()
        except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"Can't read {file} as a .keras file: {error}") from None
        match sides:
            case [int(height), int(width)]:
                return cls((height, width), sha256, white, str(file))
        return cls(usual_shape, sha256, white, str(file))

    def build(self, *n_classes: int) -> Callable:
        from plantbench.backends.keras.saved import load

        return load((*self.shape, 3), self.file, self.sha256, self.white)


class SavedPredictor(KerasPredictor):
    factory: KerasFile
    order: Sequence[int]  # of the classes among its outputs

    @property
    def shape(self) -> tuple[int, int]:
        return self.factory.shape

    @property
    def outputs(self) -> np.ndarray:
        return np.array(self.order)

    @cached_property
    def _loaded(self) -> tuple["keras.Model", bool]:
        """The network, and whether it gives probabilities."""
        from plantbench.backends.keras.finetune import centre_logits, gives_probabilities

        network = self.factory.build()
        centre_logits(network)
        return network, gives_probabilities(network)

    def network(self) -> "AbstractContextManager[keras.Model]":
        return nullcontext(self._loaded[0])

    def decide(self, inputs: np.ndarray) -> Predictions:
        network, gives_probabilities = self._loaded
        if network.output.shape[1] == 1:  # its logit is the difference between the two classes'
            return Predictions.from_logits(self.logits(inputs) / 2)
        logits = logits_of(network, gives_probabilities, inputs)
        return Predictions.from_logits(logits[:, self.outputs])


@gpu_step
def saved_network(predictor: SavedPredictor, images: Shards, test: np.ndarray) -> Fit:
    probability = gathered(images, test, lambda inputs: predictor.decide(inputs).probability)
    return Fit(predicted=probability.argmax(axis=1), probability=probability)
