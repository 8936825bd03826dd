"""Users' models. They differ from ours only in where their factory comes from."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from plantbench.backends.factories import Factory, UserFactory, code_hash
from plantbench.core.frozen import Extractor, FactoryExtractor, Frozen
from plantbench.core.graph import Fold
from plantbench.core.model import Model
from plantbench.core.predictor import Fit
from plantbench.core.results import DatasetResults
from plantbench.core.settings import JobSettings
from plantbench.engine.task import Task
from plantbench.errors import InputError
from plantbench.models.fine_tuned.base import FineTuned, Network, how_trained
from plantbench.models.fine_tuned.training import TrainingSettings
from plantbench.models.own.saved import KerasFile, SavedPredictor, saved_network
from plantbench.models.own.settings import OwnSettings, own_settings
from plantbench.plumbing.child import KERAS, NO_GPU, ONE_THREAD, Child, ChildDied


class Own(Model):
    own_keys: ClassVar[Sequence[str]] = ("factory", "kind", "options")

    @property
    def settings(self) -> OwnSettings:
        return own_settings(self.job, self.name)

    def follows(self) -> list[str]:
        keys = [*self.own_keys, "folder"]
        if self.settings.kind == "classifier":
            keys.append("kind")
        if self.factory.shape == self.shape:  # a trained file may have a size of its own
            keys.append("size")
        return [*super().follows(), "training.size", *(f"model.{self.name}.{key}" for key in keys)]

    @property
    def shape(self) -> tuple[int, int]:
        if size := self.settings.size:
            return size, size
        return self.graph.shape(self.job.table(TrainingSettings).size)

    @cached_property
    def factory(self) -> Factory:
        address, options = str(self.settings.factory), self.settings.options
        folders = list(dict.fromkeys([self.settings.folder, str(Path.cwd())]))
        identity = code_hash(address, folders)
        return UserFactory(
            self.shape, address, json.dumps(options, sort_keys=True), identity, tuple(folders)
        )

    def made_of(self) -> list[str]:
        assert isinstance(self.factory, UserFactory)
        return [self.factory.identity]

    def try_out(self) -> None:
        kind = "saved" if self.settings.file else self.settings.kind
        trial = "plantbench.models.own.contract:first_fault"
        with closing(Child(ONE_THREAD | KERAS | NO_GPU)) as child:
            try:
                fault = child.call(trial, self.factory, kind, len(self.graph.classes))
            except ChildDied as death:
                fault = str(death)
        if fault:
            source = self.settings.factory or self.settings.file
            raise InputError(f"The model {self.name!r} ({source}) fails on a trial batch. {fault}")


class OwnExtractor(Own, Frozen):
    def extractor(self) -> Extractor:
        return FactoryExtractor(self.factory)

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        yield (
            f"The features of {name} ({own_settings(data.job, name).factory}) were classified by "
            "linear discriminant analysis with shrinkage."
        )


def _training_of(job: JobSettings, name: str) -> TrainingSettings:
    keys = {"epochs", "learning_rate", "size"}
    own = own_settings(job, name).model_dump(include=keys, exclude_none=True)
    return job.table(TrainingSettings).model_copy(update=own)


class OwnNetwork(Own, FineTuned):
    own_keys = (*Own.own_keys, "epochs", "learning_rate")

    @property
    def training(self) -> TrainingSettings:
        return _training_of(self.job, self.name)

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        factory, training = own_settings(data.job, name).factory, _training_of(data.job, name)
        yield f"The network {name} ({factory}) was {how_trained(training)}."


class SavedNetwork(Own, Network):
    own_keys = ("file", "white", "classes")

    @cached_property
    def factory(self) -> KerasFile:
        file = Path(self.settings.folder) / Path(str(self.settings.file)).expanduser()
        return KerasFile.at(file, self.settings.white or 1, self.shape)

    def made_of(self) -> list[str]:
        return [self.factory.sha256]

    def predictor(self, fold: Fold) -> SavedPredictor:
        ours, theirs = self.graph.classes, self.settings.classes or sorted(self.graph.classes)
        if sorted(theirs) != sorted(ours):
            raise InputError(
                f"model.{self.name}.classes must be {ours} in some order, not {theirs}."
            )
        order = [theirs.index(name) for name in ours]
        return SavedPredictor(self.job.images.pad, self.job.explain.method, self.factory, order)

    def fit(self, fold: Fold) -> Task[Fit]:
        seconds = 5 + self.graph.n_images * self.image_seconds
        task = self.graph.task(saved_network, fold.path(self.name), seconds)
        return task(self.predictor(fold), self.graph.images(self.factory.shape), fold.split.test)

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        yield f"The network {name} had been trained beforehand, and was tested as it was."

    @classmethod
    def caveats(cls, data: DatasetResults, name: str) -> Iterator[str]:
        yield (
            f"{name} was trained elsewhere. If that was on any of these images, its accuracy here "
            "is optimistic."
        )


def kind_of(settings: OwnSettings) -> type[Own]:
    if settings.file:
        return SavedNetwork
    return OwnExtractor if settings.kind == "extractor" else OwnNetwork
