"""Keras classifiers that train by the `training` settings."""

from functools import cached_property
from typing import Any

from plantbench.engine.task import Task
from plantbench.models.weights import REPOSITORIES
from plantbench.steps import network
from plantbench.steps.fitted import restorable
from plantbench.studies.model_settings import Training
from plantbench.studies.recipes.recipe import Part, Recipe

PIXEL_SECONDS = 1e-6  # roughly, for a forward pass on one core
FIT_OPTIONS = {"epochs", "patience", "batch_size", "learning_rate", "anneal", "validation_share"}


class Network(Recipe):
    budgets = tuple(
        f"training.{key}" for key in ("start", "size", "epochs", "learning_rate", "poses")
    )
    trains_a_network = True

    def follows(self) -> list[str]:
        keys = [*sorted(FIT_OPTIONS), "size", "poses"]
        if self.model in REPOSITORIES or self.training.start == "random":
            keys.append("start")
        if self.pretrained() or self.training.train_all:
            keys.append("train_all")
        return [*super().follows(), *(f"training.{key}" for key in keys)]

    def seems_to_follow(self) -> list[str]:
        has_weights = ["networks.weights"] if self.model in REPOSITORIES else []
        return super().seems_to_follow() + has_weights

    @property
    def training(self) -> Training:
        return self.s.training

    def pretrained(self) -> list[str]:
        wanted = self.training.start == "pretrained" and self.s.networks.weights != "random"
        return [self.model] if wanted and self.model in REPOSITORIES else []

    @cached_property
    def factory(self) -> dict[str, Any]:
        address, shape = f"networks.zoo:{self.model}", self.graph.shape(self.training.size)
        if self.pretrained():
            return self.built_in(address, shape, self.model, train_all=self.training.train_all)
        return self.built_in(address, shape)

    @property
    def image_seconds(self) -> float:
        return self.factory["shape"][0] * self.factory["shape"][1] * PIXEL_SECONDS

    @property
    def has_trunk(self) -> bool:
        """Whether most of it is frozen, as far as the settings tell."""
        return bool(self.pretrained()) and not self.training.train_all

    @cached_property
    def encoded(self) -> list[list[Task]]:
        graph = self.graph
        return [
            [
                graph.task(
                    network.encode,
                    f"models/{self.model}/encoded/pose{pose}/{number}",
                    len(graph.shards[number]) * self.image_seconds if self.has_trunk else 0.01,
                    images=images,
                    factory=self.factory,
                    n_classes=len(graph.classes),
                    pose=pose,
                )
                for number, images in enumerate(graph.images(self.factory["shape"]))
            ]
            for pose in range(self.training.poses)
        ]

    def fit(self, part: Part) -> Task:
        passes = 0.2 if self.has_trunk else 4
        return self.graph.task(
            network.network,
            self.name(part),
            10 + self.graph.n * self.training.epochs * passes * self.image_seconds,
            images=self.graph.images(self.factory["shape"]),
            encoded=self.encoded,
            factory=self.factory,
            options=self.training.model_dump(include=FIT_OPTIONS),
            **self.labelled(part),
            seed=self.seed(part),
        )

    def restoring(self) -> dict[str, Any]:
        return {"factory": self.factory, "pad": self.s.images.pad, "method": self.s.explain.method}

    def classifier(self, part: Part) -> dict[str, Any]:
        rate = self.training.learning_rate
        return restorable(
            network.Trained, fit=self.fit(part), learning_rate=rate, **self.restoring()
        )
