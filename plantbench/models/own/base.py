"""What all users' models share."""

import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import ClassVar

from plantbench.backends.factories import Factory, UserFactory, code_hash
from plantbench.core.model import Model
from plantbench.errors import InputError
from plantbench.models.fine_tuned.training import TrainingSettings
from plantbench.models.own.settings import OwnSettings, own_settings
from plantbench.plumbing.child import KERAS, NO_GPU, ONE_THREAD, Child, ChildDied


class Own(Model):
    own_keys: ClassVar[Sequence[str]]

    @property
    def settings(self) -> OwnSettings:
        return own_settings(self.job, self.name)

    @property
    def shape(self) -> tuple[int, int]:
        """As the settings have it."""
        if size := self.settings.size:
            return size, size
        return self.graph.shape(self.job.table(TrainingSettings).size)

    @property
    def input_shape(self) -> tuple[int, int]:
        """A trained file may have one of its own."""
        return self.shape

    def follows(self) -> list[str]:
        keys = [*self.own_keys, "folder"]
        if self.settings.kind == "classifier":
            keys.append("kind")
        if self.input_shape == self.shape:
            keys.append("size")
        return [*super().follows(), "training.size", *(f"model.{self.name}.{key}" for key in keys)]

    def code(self, address: str) -> UserFactory:
        folders = list(dict.fromkeys([self.settings.folder, str(Path.cwd())]))
        options = json.dumps(self.settings.options, sort_keys=True)
        return UserFactory(
            self.shape, address, options, code_hash(address, folders), tuple(folders)
        )

    def failing(self, fault: str) -> InputError:
        source = self.settings.source
        return InputError(f"The model {self.name!r} ({source}) fails on a trial batch. {fault}")

    def try_in_keras(self, factory: Factory, kind: str) -> None:
        trial = "plantbench.models.own.contract:first_fault"
        with closing(Child(ONE_THREAD | KERAS | NO_GPU)) as child:
            try:
                fault = child.call(trial, factory, kind, len(self.graph.classes))
            except ChildDied as death:
                fault = str(death)
        if fault:
            raise self.failing(fault)
