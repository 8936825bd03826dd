"""Users' models. They differ from ours only in where their factory comes from."""

import hashlib
import json
import zipfile
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from plantbench.child import KERAS, NO_GPU, ONE_THREAD, Child, ChildDied
from plantbench.engine.task import Task, Unkeyed, substitute
from plantbench.errors import InputError
from plantbench.models.factories import code_hash
from plantbench.steps import network
from plantbench.steps.fitted import restorable
from plantbench.studies.model_settings import OwnModel, Training
from plantbench.studies.recipes.frozen import Frozen
from plantbench.studies.recipes.networks import Network
from plantbench.studies.recipes.recipe import Part, Recipe

if TYPE_CHECKING:
    from plantbench.studies.graph import Graph


class Own(Recipe):
    own_keys: ClassVar[Sequence[str]] = ("factory", "kind", "options")

    def follows(self) -> list[str]:
        keys = [*self.own_keys, "folder"]
        if self.table.kind == "classifier":
            keys.append("kind")
        if self.factory["shape"] == self.shape:  # a trained file may have a size of its own
            keys.append("size")
        return [*super().follows(), "training.size", *(f"model.{self.model}.{key}" for key in keys)]

    @property
    def table(self) -> OwnModel:
        return self.s.model[self.model]

    @property
    def shape(self) -> list[int]:
        size = self.table.size
        return [size, size] if size else self.graph.shape(self.s.training.size)

    @cached_property
    def factory(self) -> dict[str, Any]:
        address = str(self.table.factory)
        folders = list(dict.fromkeys([self.table.folder, str(Path.cwd())]))
        return {
            "address": address,
            "shape": self.shape,
            "options": self.table.options,
            "identity": code_hash(address, folders),
            "folders": Unkeyed(folders),
        }

    def made_of(self) -> list[str]:
        return [self.factory["identity"] or self.factory["options"]["sha256"]]

    def check(self) -> None:
        factory = substitute(
            self.factory, lambda leaf: leaf.value if isinstance(leaf, Unkeyed) else leaf
        )
        kind = "saved" if self.table.file else self.table.kind
        with closing(Child(ONE_THREAD | KERAS | NO_GPU)) as child:
            try:
                fault = child.call(
                    "plantbench.steps.contract:breach", factory, kind, len(self.graph.classes)
                )
            except ChildDied as death:
                fault = str(death)
        if fault:
            source = self.table.factory or self.table.file
            raise InputError(f"The model {self.model!r} ({source}) fails on a trial batch. {fault}")


class OwnExtractor(Own, Frozen):
    pass


class OwnNetwork(Own, Network):
    own_keys = (*Own.own_keys, "epochs", "learning_rate")

    @property
    def training(self) -> Training:
        own = self.table.model_dump(include={"epochs", "learning_rate"}, exclude_none=True)
        return self.s.training.model_copy(update=own)


def _first_input_shape(config: Any) -> list | None:
    """In a .keras file's description, which is read without loading Keras."""
    if isinstance(config, dict):
        return config.get("batch_shape") or _first_input_shape(list(config.values()))
    return (
        next(filter(None, map(_first_input_shape, config)), None)
        if isinstance(config, list)
        else None
    )


class SavedNetwork(Own, Network):
    budgets, own_keys, trains_a_network = (), ("file", "white", "classes"), False

    @cached_property
    def factory(self) -> dict[str, Any]:
        file = Path(self.table.folder) / Path(str(self.table.file)).expanduser()
        try:
            with zipfile.ZipFile(file) as archive:
                sides = (_first_input_shape(json.loads(archive.read("config.json"))) or [])[1:3]
            identity = hashlib.sha256(file.read_bytes()).hexdigest()
        except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"Can't read {file} as a .keras file: {error}") from None
        shape = sides if len(sides) == 2 and all(sides) else self.shape
        described = self.built_in(
            "networks.saved:load", shape, sha256=identity, white=self.table.white
        )
        return described | {"places": Unkeyed({"file": str(file)})}

    def restoring(self) -> dict[str, Any]:
        ours, theirs = self.graph.classes, self.table.classes or self.graph.classes
        if sorted(theirs) != ours:
            raise InputError(
                f"model.{self.model}.classes must be {ours} in some order, not {theirs}."
            )
        return super().restoring() | {"outputs": [theirs.index(name) for name in ours]}

    def fit(self, part: Part) -> Task:
        return self.graph.task(
            network.saved_network,
            self.name(part),
            5 + self.graph.n * self.image_seconds,
            saved=self.restoring(),
            images=self.graph.images(self.factory["shape"]),
            **part.sides,
        )

    def classifier(self, part: Part) -> dict[str, Any]:
        return restorable(network.Saved, **self.restoring())


def own_recipe(graph: "Graph", model: str) -> Recipe:
    table = graph.s.model[model]
    kind = SavedNetwork if table.file else OwnExtractor if table.kind == "extractor" else OwnNetwork
    return kind(graph, model)
