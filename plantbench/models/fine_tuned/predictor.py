"""Keras classifiers of RGB in [0, 1], once they are trained."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from plantbench.core.by_gradients import NetworkPredictor
from plantbench.core.network import NetworkFit
from plantbench.core.predictor import Predictions
from plantbench.models.fine_tuned.training import FactoryHead

if TYPE_CHECKING:
    import keras

    from plantbench.backends.keras.training import Trained


class KerasPredictor(NetworkPredictor):
    @property
    def outputs(self) -> np.ndarray:
        """For each class, its place among the network's outputs."""
        raise NotImplementedError

    def network(self) -> "AbstractContextManager[keras.Model]":
        """All of it, from images to outputs."""
        raise NotImplementedError

    def signed_maps(
        self, inputs: np.ndarray, targets: np.ndarray, method: str, options: Mapping[str, float]
    ) -> np.ndarray:
        from plantbench.explain.attribution.attribute import attribute

        bounds = {"bounds": (0, 1)} if method == "deep_taylor" else {}
        with self.network() as network:
            images, chosen = inputs / np.float32(255), self.outputs[targets]
            return attribute(network, images, method, chosen, **options, **bounds).sum(axis=-1)

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        from plantbench.explain.attribution.attribute import logits

        with self.network() as network:
            return logits(network, inputs / np.float32(255))[:, self.outputs]

    @contextmanager
    def randomised(self, seed: int) -> Iterator[None]:
        from plantbench.backends.keras.finetune import randomised

        with self.network() as network, randomised(network, seed):
            yield

    def n_weights(self) -> int:
        with self.network() as network:
            return network.count_params()


class FineTunedPredictor(KerasPredictor):
    trainable: FactoryHead
    fit: NetworkFit

    @property
    def shape(self) -> tuple[int, int]:
        return self.trainable.factory.shape

    @property
    def outputs(self) -> np.ndarray:
        return np.arange(self.trainable.n_classes)

    @cached_property
    def _trunk(self) -> "keras.Model | None":
        from plantbench.backends.keras.finetune import trunk

        return trunk(self.trainable.factory, self.trainable.n_classes)

    @cached_property
    def _head(self) -> "Trained":
        from plantbench.backends.keras.finetune import centre_logits

        return self.trainable.with_weights(self.fit.weights, centre_logits)

    @contextmanager
    def network(self) -> Iterator["keras.Model"]:
        from plantbench.backends.keras.finetune import joined

        with self._head.model() as head:
            yield joined(self._trunk, head)

    def decide(self, inputs: np.ndarray) -> Predictions:
        from plantbench.backends.keras import finetune, training

        encoded = inputs if self._trunk is None else training.apply(self._trunk, inputs)
        with self._head.model() as head:
            logits = training.logits_of(head, finetune.gives_probabilities(head), encoded)
        return self.fit.decide(logits)
