"""Hamrouni et al.'s model, the same without one of its parts, and a pretrained variant."""

from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar

import numpy as np

from plantbench.core.frozen import Head
from plantbench.core.graph import Fold, Graph
from plantbench.core.model import Model
from plantbench.core.predictor import Fit, Predictions
from plantbench.core.results import DatasetResults
from plantbench.core.shards import Shard
from plantbench.core.words import Citation
from plantbench.engine.result import Arrays
from plantbench.engine.task import Task
from plantbench.models.oneclass import steps
from plantbench.models.oneclass.algorithm.budget import Budget
from plantbench.models.oneclass.algorithm.subspaces import Subspaces
from plantbench.models.oneclass.settings import OneClassSettings
from plantbench.models.oneclass.steps import ClassNetwork, ClassSiamese, Examples, OneClassPredictor
from plantbench.models.probe.model import OQUAB, Probe, ProbeSettings

# Roughly, on one core at 128 px: to train on one image or pair, and to score one under one class.
AUTOENCODER_SECONDS, SIAMESE_SECONDS, SCORING_SECONDS = 0.016, 0.04, 0.014
HAMROUNI = Citation(
    "Hamrouni et al. 2021",
    "Hamrouni L, et al. (2021). Plant leaves recognition based on a hierarchical one-class "
    "learning scheme with convolutional auto-encoder and Siamese neural network. "
    "Symmetry 13(9):1705.",
)


class OneClass(Model):
    """The variants share tasks, which are named for the first that has them."""

    name, title = "oneclass", "One-class"
    tables = (OneClassSettings,)
    budgets = tuple(
        f"oneclass.{key}" for key in ("size", "epochs", "siamese_epochs", "batch_size", "softmax")
    )
    citations = (HAMROUNI,)
    trains_a_network = True
    has_hierarchy: ClassVar[bool] = True
    has_siameses: ClassVar[bool] = True

    def __init__(self, graph: Graph, name: str) -> None:
        super().__init__(graph, name)
        self.settings = self.job.table(OneClassSettings)
        self._predictors: dict[str, OneClassPredictor] = {}

    @cached_property
    def images(self) -> list[Shard]:
        return self.graph.images((self.settings.size, self.settings.size))

    def _seeds(self, purpose: str, fold: Fold) -> list[int]:
        """For each class. They go by its name, so that a new class changes no other's."""
        return [self.graph.seed(purpose, *fold.coordinates, name) for name in self.graph.classes]

    def _budget(self, epochs: int) -> Budget:
        own = self.settings
        return Budget(epochs, own.least_steps, own.batch_size, own.patience)

    def _seconds(self, budget: Budget, for_each_image: float) -> float:
        images = min(budget.epochs, 20) * budget.least_steps * budget.batch_size
        return images * for_each_image * (self.settings.size / 128) ** 2

    def _classes(self, fold: Fold) -> list[Examples]:
        share, found = self.settings.validation_share, []
        for number, seed in enumerate(self._seeds("class_images", fold)):
            path = fold.path(OneClass.name, "class_images", str(number))
            task = self.graph.task(steps.class_images, path, 0.2)
            found.append(task(self.images, number, self.graph.truth, fold.split.train, share, seed))
        return [task.result for task in found]

    def _autoencoders(self, fold: Fold, classes: list[Examples]) -> list[ClassNetwork]:
        budget, found = self._budget(self.settings.epochs), []
        seconds = self._seconds(budget, AUTOENCODER_SECONDS)
        for number, seed in enumerate(self._seeds("class_autoencoder", fold)):
            path = fold.path(OneClass.name, "class_autoencoder", str(number))
            task = self.graph.task(steps.class_autoencoder, path, seconds)
            found.append(task(classes[number], budget, seed).result)
        return found

    def _negatives(
        self, fold: Fold, owner: str, classes: list[Examples], cluster: np.ndarray
    ) -> list[Examples]:
        found = []
        for number, seed in enumerate(self._seeds("negatives", fold)):
            task = self.graph.task(steps.negatives, fold.path(owner, "negatives", str(number)), 0.2)
            found.append(task(classes, cluster, number, self.settings.negatives, seed).result)
        return found

    def _siameses(
        self,
        fold: Fold,
        owner: str,
        softmax: bool,
        inputs: list[tuple[Examples, Examples, ClassNetwork]],
    ) -> list[ClassSiamese]:
        budget, found = self._budget(self.settings.siamese_epochs), []
        seconds = self._seconds(budget, SIAMESE_SECONDS)
        home = fold.path(f"{owner}/{'softmax' if softmax else 'no_softmax'}", "class_siamese")
        for number, seed in enumerate(self._seeds("class_siamese", fold)):
            own, others, autoencoder = inputs[number]
            task = self.graph.task(steps.class_siamese, f"{home}/{number}", seconds)
            found.append(task(own, others, autoencoder.weights, softmax, budget, seed).result)
        return found

    def predictor(self, fold: Fold) -> OneClassPredictor:
        if fold.home not in self._predictors:
            self._predictors[fold.home] = self._predictor(fold)
        return self._predictors[fold.home]

    def _predictor(self, fold: Fold) -> OneClassPredictor:
        owner = OneClass.name if self.has_hierarchy else self.name
        classes, siameses = self._classes(fold), []
        classes_each = self.settings.classes_per_cluster if self.has_hierarchy else None
        cluster = self.graph.task(steps.clusters, fold.path(owner, "clusters"))
        clusters = cluster(classes, classes_each).result
        autoencoders = self._autoencoders(fold, classes)
        if self.has_siameses:
            negatives = self._negatives(fold, owner, classes, clusters.cluster)
            inputs = list(zip(classes, negatives, autoencoders, strict=True))
            kinds = dict.fromkeys(self.settings.softmax)
            siameses = [self._siameses(fold, owner, softmax, inputs) for softmax in kinds]
        side, pad = self.settings.size, self.job.images.pad
        return OneClassPredictor(
            side, pad, clusters.cluster, clusters.centroids, autoencoders, siameses
        )

    @property
    def testing_seconds(self) -> float:
        asked = self.settings.classes_per_cluster if self.has_hierarchy else len(self.graph.classes)
        return (
            2 + self.graph.n_images / 4 * asked * SCORING_SECONDS * (self.settings.size / 128) ** 2
        )

    def fit(self, fold: Fold) -> Task[Fit]:
        task = self.graph.task(steps.oneclass, fold.path(self.name), self.testing_seconds)
        return task(self.predictor(fold), self.images, fold.split.test)

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        own = data.job.table(OneClassSettings)
        judges = f" and {own.siamese_epochs} for each Siamese network" if cls.has_siameses else ""
        yield (
            f"{data.title(name)} ({HAMROUNI}) was trained on {own.size} px images, for at most "
            f"{own.epochs} epochs for each autoencoder{judges}."
        )


class FlatOneClass(OneClass):
    name, title = "oneclass_flat", "One-class, no hierarchy"
    has_hierarchy = False


class OneClassByError(OneClass):
    name, title = "oneclass_error", "One-class, no Siamese"
    has_siameses = False


class SubspacesHead(Head):
    kind = Subspaces
    follows_shares = True

    code_size: int
    classes_each: int
    routes: int

    def decide(self, state: Arrays, x: np.ndarray) -> Predictions:
        fitted = Subspaces(**state)
        return Predictions.from_logits(fitted.logits(x), fitted.novelty(x))


class PretrainedOneClass(Probe):
    name, title = "oneclass_pretrained", "One-class, pretrained"
    tables = (*Probe.tables, OneClassSettings)

    def head(self) -> Head:
        own = self.job.table(OneClassSettings)
        return SubspacesHead(own.code_size, own.classes_per_cluster, own.routes)

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        own, backbone = data.job.table(OneClassSettings), data.job.table(ProbeSettings).backbone
        yield (
            f"A one-class variant gave each class a linear autoencoder ({own.code_size} "
            f"dimensions) of whitened {backbone} features ({OQUAB}), and routed each image to "
            f"{own.routes} clusters of classes."
        )
