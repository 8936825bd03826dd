"""Models that were trained elsewhere, and are tested as they are."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np

from plantbench.backends.conventions import Signature
from plantbench.backends.processes import BackendError
from plantbench.backends.trained import (
    ExportedFile,
    OnnxFile,
    TrainedElsewhere,
    TrainedFile,
    UserFunction,
)
from plantbench.core.graph import Fold
from plantbench.core.predictor import Fit
from plantbench.core.results import DatasetResults
from plantbench.core.shards import Shards, gathered
from plantbench.engine.task import Task, gpu_step
from plantbench.errors import InputError, suggestion
from plantbench.models.fine_tuned.base import Network
from plantbench.models.own.base import Own
from plantbench.models.own.elsewhere import AsItIs, BlackBoxPredictor, ExportedPredictor
from plantbench.models.own.saved import KerasFile, SavedPredictor
from plantbench.models.own.settings import PREPROCESSING, own_settings

USUAL_SIDE = 224  # of a network that takes any, and was given no `size`


class Trained(Own):
    own_keys: ClassVar[Sequence[str]] = ("file", "predict", *PREPROCESSING, "classes")

    def predictor(self, fold: Fold) -> AsItIs:
        raise NotImplementedError

    @property
    def path(self) -> Path:
        return Path(self.settings.folder) / Path(str(self.settings.file)).expanduser()

    @property
    def stated_classes(self) -> list[str] | None:
        """In the order of its outputs."""
        return self.settings.classes

    @property
    def order(self) -> list[int]:
        ours, theirs = self.graph.classes, self.stated_classes or sorted(self.graph.classes)
        if sorted(theirs) != sorted(ours):
            unknown = [name for name in theirs if name not in ours]
            hint = suggestion(unknown[0], ours) if unknown else ""
            raise InputError(
                f"model.{self.name}.classes must be {ours} in some order, not {theirs}.{hint}"
            )
        return [theirs.index(name) for name in ours]

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        own = own_settings(data.job, name)
        given = own.model_dump(include={"size", *PREPROCESSING, "crop"}, exclude_defaults=True)
        hashes = [f"SHA-256 {each[:12]}" for each in data.run.get("made_of", {}).get(name, [])]
        details = [Path(own.source).name, *hashes, *(f"{key} {given[key]}" for key in given)]
        yield (
            f"The model {name} ({'; '.join(details)}) had been trained beforehand, and was tested "
            "as it was."
        )

    @classmethod
    def caveats(cls, data: DatasetResults, name: str) -> Iterator[str]:
        yield (
            f"{name} was trained elsewhere. If that was on any of these images, its accuracy here "
            "is optimistic."
        )


@gpu_step
def saved_network(predictor: SavedPredictor, images: Shards, test: np.ndarray) -> Fit:
    probability = gathered(images, test, lambda inputs: predictor.decide(inputs).probability)
    return Fit(predicted=probability.argmax(axis=1), probability=probability)


class SavedNetwork(Trained, Network):
    """A .keras file."""

    @cached_property
    def factory(self) -> KerasFile:
        return KerasFile.at(self.path, self.settings.preprocessing(), self.shape)

    @property
    def input_shape(self) -> tuple[int, int]:
        return self.factory.shape

    def made_of(self) -> list[str]:
        return [self.factory.sha256]

    def try_out(self) -> None:
        self.try_in_keras(self.factory, "saved")

    def predictor(self, fold: Fold) -> SavedPredictor:
        pad, method = self.job.images.pad, self.job.explain.method
        return SavedPredictor(pad, method, self.factory, self.order)

    def fit(self, fold: Fold) -> Task[Fit]:
        seconds = 5 + self.graph.n_images * self.image_seconds
        task = self.graph.task(saved_network, fold.path(self.name), seconds)
        return task(self.predictor(fold), self.graph.images(self.factory.shape), fold.split.test)


class BlackBox(Trained):
    own_keys = (*Trained.own_keys, "crop")
    map_cost = 4

    @property
    def shape(self) -> tuple[int, int]:
        side = self.settings.size or USUAL_SIDE
        return side, side

    @cached_property
    def network(self) -> TrainedElsewhere:
        raise NotImplementedError

    @property
    def input_shape(self) -> tuple[int, int]:
        return self.network.shape

    @property
    def crop(self) -> float | None:
        return self.settings.crop

    def follows(self) -> list[str]:
        idle = [
            "training",
            "training.size",
            *(["images.pad"] if self.crop and self.job.images.pad else []),
        ]
        return [key for key in super().follows() if key not in idle]

    def seems_to_follow(self) -> list[str]:
        return [*super().seems_to_follow(), "training.size"]

    def try_out(self) -> None:
        try:
            count = self.network.running().logits(np.zeros((1, *self.input_shape, 3), "uint8")).size
        except (BackendError, InputError) as error:
            raise self.failing(str(error)) from None
        if count != len(self.graph.classes):
            raise self.failing(
                f"It scores {count} classes, but there are {len(self.graph.classes)}."
            )

    def predictor(self, fold: Fold) -> BlackBoxPredictor:
        return BlackBoxPredictor(self.job.images.pad, self.network, self.crop, self.order)


class Function(BlackBox):
    @cached_property
    def network(self) -> UserFunction:
        code = self.code(str(self.settings.predict))
        return UserFunction(self.shape, self.settings.preprocessing(), code)

    def made_of(self) -> list[str]:
        return [self.network.code.identity]


class FromFile(BlackBox):
    kind_of_file: ClassVar[type[TrainedFile]]

    @cached_property
    def signature(self) -> Signature:
        return self.kind_of_file.signature(self.path)

    @cached_property
    def network(self) -> TrainedFile:
        found, shape = self.signature, self.shape
        if found.shape and (found.is_fixed or not self.settings.size):
            shape = found.shape
        preprocessing = self.settings.preprocessing(255 if found.takes_bytes else 1)
        return self.kind_of_file(shape, preprocessing, found.sha256, str(self.path))

    @property
    def stated_classes(self) -> list[str] | None:
        return self.settings.classes or self.signature.classes

    @property
    def crop(self) -> float | None:
        return self.settings.crop or self.signature.crop

    def made_of(self) -> list[str]:
        return [self.signature.sha256]


class OnnxNetwork(FromFile):
    kind_of_file = OnnxFile


class ExportedNetwork(FromFile, Network):
    kind_of_file = ExportedFile

    def predictor(self, fold: Fold) -> ExportedPredictor:
        return ExportedPredictor(
            pad=self.job.images.pad,
            method=self.job.explain.method,
            network=self.network,
            crop=self.crop,
            order=self.order,
        )
