"""The predictors of .onnx and .pt2 files, and of functions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from plantbench.backends.conventions import Preprocessing
from plantbench.backends.trained import TrainedElsewhere
from plantbench.core.predictor import Predictions, Predictor, stretched
from plantbench.data.preprocess import centre_cropped, centre_of, framed
from plantbench.models.own.pytorch import TorchPredictor


class AsItIs(Predictor):
    """Of a network that was trained elsewhere."""

    @property
    def preprocessing(self) -> Preprocessing:
        raise NotImplementedError

    def preprocessed_by(self, preprocessing: Preprocessing) -> Self:
        raise NotImplementedError


class BlackBoxPredictor(AsItIs):
    pad: bool
    network: TrainedElsewhere
    crop: float | None
    order: Sequence[int]  # of the classes among its outputs

    @property
    def preprocessing(self) -> Preprocessing:
        return self.network.preprocessing

    def preprocessed_by(self, preprocessing: Preprocessing) -> Self:
        return replace(self, network=replace(self.network, preprocessing=preprocessing))

    @cached_property
    def running(self) -> Any:
        return self.network.running()

    def prepare(self, rgb: np.ndarray) -> np.ndarray:
        if self.crop:
            return centre_cropped(rgb, self.network.shape, self.crop)
        return framed(rgb, self.network.shape, self.pad)

    def decide(self, inputs: np.ndarray) -> Predictions:
        return Predictions.from_logits(self.running.logits(inputs)[:, list(self.order)])

    def n_weights(self) -> int | None:
        return self.running.n_weights()


class ExportedPredictor(BlackBoxPredictor, TorchPredictor):
    """A .pt2 file has gradients too."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.network.shape

    @property
    def outputs(self) -> np.ndarray:
        return np.array(self.order)

    def n_weights(self) -> int:
        return self.running.n_weights()

    def prepared_mask(self, mask: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        return self.prepare(mask)

    def laid_over(self, heat: np.ndarray, image: np.ndarray) -> np.ndarray:
        if not self.crop:
            return super().laid_over(heat, image)
        resized, seen = centre_of(image.shape, self.shape, self.crop)
        whole = np.zeros(resized, heat.dtype)
        whole[seen] = heat
        return stretched(whole)
