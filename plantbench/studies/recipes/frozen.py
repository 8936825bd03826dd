"""A small classifier on features that nothing here has fitted."""

from functools import cached_property
from typing import Any, ClassVar

from plantbench.engine.task import Task
from plantbench.errors import InputError
from plantbench.steps import frozen
from plantbench.steps.fitted import restorable
from plantbench.studies.recipes.recipe import Part, Recipe

PATCH = 14  # DINOv2's
CONTOUR_SIZE = 256


class Frozen(Recipe):
    head: ClassVar[str] = "discriminant"

    @cached_property
    def factory(self) -> dict[str, Any]:
        raise NotImplementedError

    @cached_property
    def features(self) -> list[Task]:
        return self.extracted(self.model, self.factory, 2e-7)

    def head_options(self) -> dict[str, int]:
        return {}

    def fit(self, part: Part) -> Task:
        return self.graph.task(
            frozen.head,
            self.name(part),
            1 + self.graph.n * 0.001,
            kind=self.head,
            options=self.head_options(),
            features=self.features,
            **self.labelled(part),
            seed=self.seed(part),
        )

    def classifier(self, part: Part) -> dict[str, Any]:
        return restorable(
            frozen.Frozen,
            factory=self.factory,
            pad=self.s.images.pad,
            kind=self.head,
            fit=self.fit(part),
        )


class Probe(Frozen):
    budgets = ("probe.backbone", "probe.size")
    tables = ("probe",)

    def pretrained(self) -> list[str]:
        return [self.s.probe.backbone]

    @cached_property
    def factory(self) -> dict[str, Any]:
        if self.s.networks.weights == "random":
            raise InputError(
                f'{self.model} is nothing without its weights, but networks.weights is "random".'
            )
        network, shape = self.s.probe.backbone, self.graph.shape(self.s.probe.size, PATCH)
        return self.built_in("networks.dinov2:features", shape, network, network=network)

    @cached_property
    def features(self) -> list[Task]:
        return self.extracted(
            "probe", self.factory, 6e-6 if "base" in self.s.probe.backbone else 2e-6
        )


class PretrainedOneClass(Probe):
    head = "subspaces"

    def head_options(self) -> dict[str, int]:
        s = self.s.oneclass
        return {"code_size": s.code_size, "classes_each": s.classes_per_cluster, "routes": s.routes}


class Contour(Frozen):
    head = "nearest"

    @cached_property
    def factory(self) -> dict[str, Any]:
        return self.built_in("contour:descriptor", self.graph.shape(CONTOUR_SIZE, 1))


class Background(Frozen):
    head = "kernel_ridge"
    is_baseline = True

    @cached_property
    def features(self) -> list[Task]:
        graph = self.graph
        return [
            graph.task(
                frozen.surroundings,
                f"models/background/features/{number}",
                len(index) * 0.008,
                index=index,
                shape=graph.working_shape,
                **graph.photos(index, masks=True),
            )
            for number, index in enumerate(graph.shards)
        ]
