"""PyTorch modules that are trained here, or give features. They run in a process of their own."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from plantbench.backends.processes import TORCH, hosted
from plantbench.backends.torch.factories import TorchFactory, running_extractor
from plantbench.core.by_gradients import NetworkPredictor
from plantbench.core.frozen import Extractor
from plantbench.core.network import NetworkFit, Trainable
from plantbench.core.predictor import Predictions
from plantbench.core.settings import MethodOptions
from plantbench.data.batches import Pool
from plantbench.plumbing.checkpoint import State

if TYPE_CHECKING:
    from plantbench.backends.torch.classifier import Classifier
    from plantbench.backends.torch.training import Trainer

MAP_SAMPLES = 8  # of SmoothGrad, which then costs as much as occlusion


class TorchExtractor(Extractor):
    factory: TorchFactory

    @property
    def shape(self) -> tuple[int, int]:
        return self.factory.shape

    def features(self, images: np.ndarray) -> np.ndarray:
        found = running_extractor(self.factory).outputs(images)
        return np.moveaxis(found, 1, -1) if found.ndim == 4 else found

    def n_weights(self) -> int:
        return running_extractor(self.factory).n_weights()


class _TorchLearner:
    def __init__(self, trainer: "Trainer") -> None:
        self._trainer = trainer

    def epoch(self, number: int, pools: Iterable[Pool], rate_share: float) -> np.ndarray:
        self._trainer.start_epoch(number, rate_share)
        *totals, count = np.sum([self._trainer.steps(pool) for pool in pools], axis=0)
        return np.array(totals) / count

    def state(self) -> State:
        return self._trainer.state()

    def restore(self, state: State) -> None:
        self._trainer.restore(dict(state))

    def weights(self) -> np.ndarray:
        return self._trainer.weights()

    def set_weights(self, flat: np.ndarray) -> None:
        self._trainer.set_weights(flat)

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        return self._trainer.logits(inputs)


class TorchTrainable(Trainable):
    factory: TorchFactory
    poses: int

    def _trainer(self, seed: int) -> "Trainer":
        from plantbench.backends.torch.training import Trainer

        return Trainer(self.factory, self.n_classes, self.learning_rate, self.poses, seed)

    def _classifier(self, weights: np.ndarray) -> "Classifier":
        from plantbench.backends.torch.training import fitted

        return fitted(self.factory, self.n_classes, weights)

    @contextmanager
    def learner(self, seed: int) -> Iterator[_TorchLearner]:
        yield _TorchLearner(hosted(TORCH, self._trainer, seed, folders=self.factory.folders))

    def running(self, weights: np.ndarray) -> "Classifier":
        return hosted(TORCH, self._classifier, weights, folders=self.factory.folders)


class TorchPredictor(NetworkPredictor):
    @cached_property
    def running(self) -> "Classifier":
        raise NotImplementedError

    @property
    def outputs(self) -> np.ndarray:
        """For each class, its place among the network's outputs."""
        raise NotImplementedError

    @property
    def methods(self) -> MethodOptions:
        return super().methods | {"smoothgrad": {"samples": MAP_SAMPLES}}

    def signed_maps(
        self, inputs: np.ndarray, targets: np.ndarray, method: str, options: Mapping[str, float]
    ) -> np.ndarray:
        return self.running.signed_maps(inputs, self.outputs[targets], method, dict(options))

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        return self.running.logits(inputs)[:, self.outputs]

    @contextmanager
    def randomised(self, seed: int) -> Iterator[None]:
        self.running.shuffle(seed)
        try:
            yield
        finally:
            self.running.unshuffle()

    def n_weights(self) -> int:
        return self.running.n_weights()


class TunedTorchPredictor(TorchPredictor):
    trainable: TorchTrainable
    fit: NetworkFit

    @property
    def shape(self) -> tuple[int, int]:
        return self.trainable.factory.shape

    @property
    def outputs(self) -> np.ndarray:
        return np.arange(self.trainable.n_classes)

    @cached_property
    def running(self) -> "Classifier":
        return self.trainable.running(self.fit.weights)

    def decide(self, inputs: np.ndarray) -> Predictions:
        return self.fit.decide(self.logits(inputs))
