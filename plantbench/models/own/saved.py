"""A user's trained .keras file, which is tested as it is."""

import json
import zipfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from plantbench.backends.conventions import Preprocessing
from plantbench.backends.factories import Factory
from plantbench.backends.weights import hash_of
from plantbench.core.predictor import Predictions
from plantbench.errors import InputError
from plantbench.models.fine_tuned.predictor import KerasPredictor
from plantbench.models.own.elsewhere import AsItIs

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
    mean: tuple[float, ...] = (0, 0, 0)
    std: tuple[float, ...] = (1, 1, 1)
    bgr: bool = False

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(self.white, self.mean, self.std, self.bgr)

    @classmethod
    def at(cls, file: Path, preprocessing: Preprocessing, usual_shape: tuple[int, int]) -> Self:
        """With the shape of input that it was saved with, if it has one."""
        try:
            with zipfile.ZipFile(file) as archive:
                sides = _first_input_shape(json.loads(archive.read("config.json")))[1:3]
            sha256 = hash_of(file)
        except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"Can't read {file} as a .keras file: {error}") from None
        shape = usual_shape
        match sides:
            case [int(height), int(width)]:
                shape = height, width
        return cls(shape, sha256, file=str(file), **asdict(preprocessing))

    def build(self, *n_classes: int) -> Callable:
        from plantbench.backends.keras.saved import load

        return load((*self.shape, 3), self.file, self.sha256, self.preprocessing)


class SavedPredictor(KerasPredictor, AsItIs):
    factory: KerasFile
    order: Sequence[int]  # of the classes among its outputs

    @property
    def shape(self) -> tuple[int, int]:
        return self.factory.shape

    @property
    def outputs(self) -> np.ndarray:
        return np.array(self.order)

    @property
    def preprocessing(self) -> Preprocessing:
        return self.factory.preprocessing

    def preprocessed_by(self, preprocessing: Preprocessing) -> Self:
        return replace(self, factory=replace(self.factory, **asdict(preprocessing)))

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
        from plantbench.backends.keras.training import logits_of

        network, gives_probabilities = self._loaded
        if network.output.shape[1] == 1:  # its logit is the difference between the two classes'
            return Predictions.from_logits(self.logits(inputs) / 2)
        logits = logits_of(network, gives_probabilities, inputs)
        return Predictions.from_logits(logits[:, self.outputs])
