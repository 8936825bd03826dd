"""Models that put a small classifier, the head, on features that nothing here has fitted."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cached_property
from typing import Annotated, ClassVar, Self

import numpy as np

from plantbench.backends.factories import Factory
from plantbench.core.graph import Fold, Graph
from plantbench.core.labels import Truth
from plantbench.core.model import Model
from plantbench.core.predictor import Fit, Predictions, Predictor
from plantbench.core.shards import Shard, Shards, gathered
from plantbench.core.split import Split
from plantbench.data.preprocess import framed
from plantbench.engine.result import Arrays
from plantbench.engine.task import Task, gpu_step, step
from plantbench.plumbing.record import Record
from plantbench.stats.heads import Discriminant, rare_class_lift


class Extractor(Record):
    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of the images that it takes."""
        raise NotImplementedError

    def features(self, images: np.ndarray) -> np.ndarray:
        """A row, or feature maps, for each of a batch of uint8 images."""
        raise NotImplementedError

    def n_weights(self) -> int | None:
        """None if that is unknown."""
        return 0

    def n_weights_with(self, *learned: np.ndarray) -> int | None:
        own = self.n_weights()
        return None if own is None else own + sum(map(np.size, learned))


class FactoryExtractor(Extractor):
    """Its factory gives a Keras model, or any function of images in [0, 1]."""

    factory: Factory

    @property
    def shape(self) -> tuple[int, int]:
        return self.factory.shape

    def features(self, images: np.ndarray) -> np.ndarray:
        from plantbench.backends.keras.extraction import features

        return features(self.factory, images)

    def n_weights(self) -> int | None:
        from plantbench.backends.keras.extraction import n_weights

        return n_weights(self.factory)


def vectors(values: np.ndarray) -> np.ndarray:
    """Feature maps are averaged."""
    between_image_and_feature = tuple(range(1, values.ndim - 1))
    return values.mean(axis=between_image_and_feature, dtype=np.float64)


class Head(Record):
    """A way to fit a small classifier. Its fields are the options of that fit."""

    kind: ClassVar  # a named tuple of arrays with `fit` and `logits`, like those in stats.heads
    follows_shares: ClassVar[bool] = False  # whether a rare class gets lower probabilities

    def inputs(self, values: np.ndarray) -> np.ndarray:
        """What it takes of a shard's."""
        return vectors(values)

    def joined_by(self, count: int) -> Self:
        """For a data set that has so many more images, from a new site."""
        return self

    def fit(self, x: np.ndarray, truth: Truth, train: np.ndarray, seed: int) -> Arrays:
        label, group = truth.label[train], truth.group[train]
        return self.kind.fit(
            x[train], label, group, truth.n_classes, seed, **asdict(self)
        )._asdict()

    def fit_with_choices(
        self, x: np.ndarray, truth: Truth, train: np.ndarray, seed: int
    ) -> tuple[Arrays, Mapping[str, object]]:
        """With what the report is to know of the fit."""
        return self.fit(x, truth, train, seed), {}

    def decide(self, state: Arrays, x: np.ndarray) -> Predictions:
        return Predictions.from_logits(self.kind(**state).logits(x))


class DiscriminantHead(Head):
    kind = Discriminant
    follows_shares = True


class HeadFit(Fit):
    state: Arrays
    lift: Annotated[np.ndarray | None, "class"] = None


@gpu_step
def extract(images: Shard, extractor: Extractor) -> Shard:
    return Shard(index=images.index, values=extractor.features(images.values))


def fitted_head(
    kind: Head, x: np.ndarray, truth: Truth, split: Split, balanced: bool, seed: int
) -> HeadFit:
    state, choices = kind.fit_with_choices(x, truth, split.train, seed)
    lift = None
    if balanced and kind.follows_shares:
        lift = rare_class_lift(truth.label[split.train], truth.n_classes)
    predicted, probability, novelty = kind.decide(state, x[split.test]).lifted(lift)
    return HeadFit(
        predicted=predicted,
        probability=probability,
        novelty=novelty,
        fitted=choices,
        state=state,
        lift=lift,
    )


@step
def head(
    kind: Head, features: Shards, truth: Truth, split: Split, balanced: bool, seed: int
) -> HeadFit:
    x = gathered(features, np.ones_like(split.train), kind.inputs)
    return fitted_head(kind, x, truth, split, balanced, seed)


@step
def head_elsewhere(kind: Head, fit: HeadFit, features: Shards, count: int) -> Fit:
    x = gathered(features, np.ones(count, dtype=bool), vectors)
    return replace(Fit.of(kind.decide(fit.state, x).lifted(fit.lift)), fitted=fit.fitted)


def extracted(graph: Graph, home: str, extractor: Extractor, pixel_seconds: float) -> list[Shard]:
    """What the extractor makes of all the images."""
    height, width = extractor.shape
    shards = []
    for number, images in enumerate(graph.images(extractor.shape)):
        seconds = graph.shard_sizes[number] * height * width * pixel_seconds
        task = graph.task(extract, f"{home}/features/{number}", seconds)
        shards.append(task(images, extractor).result)
    return shards


class FrozenPredictor(Predictor):
    extractor: Extractor
    pad: bool
    head: Head
    state: Arrays
    lift: np.ndarray | None = None

    def prepare(self, rgb: np.ndarray) -> np.ndarray:
        return framed(rgb, self.extractor.shape, self.pad)

    def decide(self, inputs: np.ndarray) -> Predictions:
        return self.head.decide(self.state, vectors(self.extractor.features(inputs))).lifted(
            self.lift
        )

    def n_weights(self) -> int | None:
        return self.extractor.n_weights_with(*self.state.values())


class Frozen(Model):
    def extractor(self) -> Extractor:
        raise NotImplementedError

    def head(self) -> Head:
        return DiscriminantHead()

    def learner(self, fold: Fold) -> Head:
        """What fits the state of that head, to `examples_in`."""
        return self.head()

    def examples_in(self, graph: Graph) -> list[Shard]:
        return self.features_in(graph)

    def features_in(self, graph: Graph) -> list[Shard]:
        """Of its own data set's images, or of another's."""
        return extracted(graph, f"models/{self.name}", self.extractor(), 2e-7)

    @cached_property
    def examples(self) -> list[Shard]:
        return self.examples_in(self.graph)

    def fit(self, fold: Fold) -> Task[HeadFit]:
        task = self.graph.task(head, fold.path(self.name), 1 + self.graph.n_images * 0.001)
        return task(
            self.learner(fold),
            self.examples,
            self.graph.truth,
            fold.split,
            fold.rules.is_balanced,
            self.seed(fold),
        )

    def tested_on(self, other: Graph, fold: Fold) -> Task[Fit]:
        fit, task = self.fit(fold).result, other.task(head_elsewhere, fold.path(self.name))
        return task(self.head(), fit, self.features_in(other), other.n_images)

    def predictor(self, fold: Fold) -> FrozenPredictor:
        fit = self.fit(fold).result
        return FrozenPredictor(
            self.extractor(), self.job.images.pad, self.head(), fit.state, fit.lift
        )
