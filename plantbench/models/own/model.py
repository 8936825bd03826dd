"""Users' models that learn here: from a factory, or from timm."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from plantbench.backends.factories import Factory, UserFactory
from plantbench.backends.processes import BackendError
from plantbench.backends.torch.factories import (
    TimmFactory,
    TorchFactory,
    UserModule,
    builds_a_module,
    card_of,
)
from plantbench.core.frozen import Extractor, FactoryExtractor, Frozen
from plantbench.core.graph import Fold
from plantbench.core.network import Trainable
from plantbench.core.predictor import Attributable
from plantbench.core.results import DatasetResults
from plantbench.core.settings import JobSettings
from plantbench.data.batches import Pool
from plantbench.errors import InputError
from plantbench.models.fine_tuned.base import FineTuned, how_trained
from plantbench.models.fine_tuned.training import PosedFeed, TrainingSettings
from plantbench.models.own.base import Own
from plantbench.models.own.contract import check_features
from plantbench.models.own.pytorch import TorchExtractor, TorchTrainable, TunedTorchPredictor
from plantbench.models.own.settings import PREPROCESSING, OwnSettings, own_settings
from plantbench.models.own.trained import ExportedNetwork, Function, OnnxNetwork, SavedNetwork


class FromFactory(Own):
    own_keys: ClassVar[Sequence[str]] = ("factory", "timm", "kind")

    @property
    def shape(self) -> tuple[int, int]:
        if not self.settings.timm or self.settings.size:
            return super().shape
        card = card_of(self.settings.timm)
        return (card.side, card.side) if card.is_square else self.graph.shape(card.side)

    @cached_property
    def factory(self) -> Factory:
        own = self.settings
        if own.timm:
            train_all = self.job.table(TrainingSettings).train_all and own.kind == "classifier"
            return TimmFactory.named(own.timm, self.shape, self.job.networks.weights, train_all)
        code = self.code(str(own.factory))
        counts = [len(self.graph.classes)] if own.kind == "classifier" else []
        try:
            is_torch = builds_a_module(code, *counts)
        except BackendError as error:
            raise self.failing(str(error)) from None
        return UserModule(self.shape, own.preprocessing(), code) if is_torch else code

    def follows(self) -> list[str]:
        if self.settings.timm:
            keys = [key for key in super().follows() if key != "training.size"]
            return [*keys, "networks.weights"]
        own = ["options"]
        if isinstance(self.factory, TorchFactory):
            own += PREPROCESSING
        return [*super().follows(), *(f"model.{self.name}.{key}" for key in own)]

    def made_of(self) -> list[str]:
        made = self.factory.code if isinstance(self.factory, UserModule) else self.factory
        assert isinstance(made, UserFactory | TimmFactory)
        return [made.identity]

    def try_in_torch(self, images: np.ndarray) -> None:
        raise NotImplementedError

    def try_out(self) -> None:
        if not isinstance(self.factory, TorchFactory):
            return self.try_in_keras(self.factory, self.settings.kind)
        try:
            self.try_in_torch(
                np.random.default_rng(0).integers(256, size=(2, *self.shape, 3), dtype="uint8")
            )
        except (BackendError, ValueError) as error:
            raise self.failing(str(error)) from None


def _origin(job: JobSettings, name: str) -> str:
    own = own_settings(job, name)
    if not own.timm:
        return own.source
    start = "random" if job.networks.weights == "random" else "pretrained"
    return f"timm's {own.timm}, with {start} weights"


class OwnExtractor(FromFactory, Frozen):
    def extractor(self) -> Extractor:
        if isinstance(self.factory, TorchFactory):
            return TorchExtractor(self.factory)
        return FactoryExtractor(self.factory)

    def try_in_torch(self, images: np.ndarray) -> None:
        check_features(self.extractor().features(images), len(images))

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        yield (
            f"The features of {name} ({_origin(data.job, name)}) were classified by "
            "linear discriminant analysis with shrinkage."
        )


def _training_of(job: JobSettings, name: str) -> TrainingSettings:
    keys = {"epochs", "learning_rate", "size"}
    own = own_settings(job, name).model_dump(include=keys, exclude_none=True)
    return job.table(TrainingSettings).model_copy(update=own)


class OwnNetwork(FromFactory, FineTuned):
    own_keys = (*FromFactory.own_keys, "epochs", "learning_rate")

    @property
    def training(self) -> TrainingSettings:
        return _training_of(self.job, self.name)

    def follows(self) -> list[str]:
        return super().follows() + (["training.train_all"] if self.settings.timm else [])

    @cached_property
    def trainable(self) -> Trainable:
        if not isinstance(self.factory, TorchFactory):
            return super().trainable
        own = self.training
        return TorchTrainable(len(self.graph.classes), own.learning_rate, self.factory, own.poses)

    @cached_property
    def feed(self) -> PosedFeed:
        if not isinstance(self.factory, TorchFactory):
            return super().feed
        images = self.graph.images(self.shape)  # which the trainer flips
        return PosedFeed(images, [images], self.training.batch_size)

    def predictor(self, fold: Fold) -> Attributable:
        if not isinstance(self.trainable, TorchTrainable):
            return super().predictor(fold)
        pad, method = self.job.images.pad, self.job.explain.method
        return TunedTorchPredictor(pad, method, self.trainable, self.fit(fold).result)

    def try_in_torch(self, images: np.ndarray) -> None:
        rows, classes = np.arange(len(images)), len(self.graph.classes)
        with self.trainable.learner(0) as learner:
            if (count := learner.logits(images).shape[1]) != classes:
                raise InputError(f"It scores {count} classes, but there are {classes}.")
            learner.epoch(0, [Pool(images, rows, [rows])], 1)

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        training, own = _training_of(data.job, name), own_settings(data.job, name)
        size = "its own size" if own.timm and not own.size else None
        yield f"The network {name} ({_origin(data.job, name)}) was {how_trained(training, size)}."
        if own.timm and data.job.networks.weights != "random":
            which = "All its layers" if training.train_all else "Only its last layers"
            yield f"{which} trained, the pretrained ones at a fifth of that rate."


def kind_of(settings: OwnSettings) -> type[Own]:
    if settings.file:
        kinds = {".keras": SavedNetwork, ".onnx": OnnxNetwork, ".pt2": ExportedNetwork}
        return kinds[settings.suffix]
    if settings.predict:
        return Function
    return OwnExtractor if settings.kind == "extractor" else OwnNetwork
