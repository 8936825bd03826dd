"""Each class's fits. They see only that class's images and its negatives, so they are keyed by
those, and outlive a change to any other class.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated

import numpy as np
from scipy.special import log_expit

from plantbench.core.labels import Truth
from plantbench.core.predictor import Fit, Predictions, Predictor
from plantbench.core.shards import Shards, gathered
from plantbench.data.preprocess import framed
from plantbench.data.splits import held_out
from plantbench.engine.result import Result
from plantbench.engine.task import gpu_step, step
from plantbench.models.oneclass.algorithm.budget import Budget
from plantbench.models.oneclass.algorithm.hierarchy import cluster_classes, routed
from plantbench.plumbing.checkpoint import NO_CHECKPOINT, Checkpoint


class Examples(Result):
    images: Annotated[np.ndarray, "image row column colour"]
    held: Annotated[np.ndarray, "image"]  # for validation


class Clusters(Result):
    cluster: Annotated[np.ndarray, "class"]  # −1 for a class with no training image
    centroids: Annotated[np.ndarray, "centroid pixel"]


class ClassNetwork(Result):
    """Its arrays are empty for a class with no training image."""

    weights: Annotated[np.ndarray, "weight"]
    history: Annotated[np.ndarray, "epoch score"]


class ClassSiamese(ClassNetwork):
    softmax: bool | None = None
    loss: float | None = None  # the least on the validation images


def _rows(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), math.prod(images.shape[1:])) / np.float32(255)


@step
def class_images(
    images: Shards, number: int, truth: Truth, train: np.ndarray, validation_share: float, seed: int
) -> Examples:
    own, held = train & (truth.label == number), np.empty(0, dtype=bool)
    if own.any():
        held = held_out(truth.label[own], truth.group[own], validation_share, seed, split_lone=True)
    return Examples(images=gathered(images, own), held=held)


@step
def clusters(classes: Sequence[Examples], classes_each: int | None) -> Clusters:
    trained = [number for number, each in enumerate(classes) if len(each.held)]
    means = np.array([_rows(classes[number].images).mean(axis=0) for number in trained])
    cluster = np.full(len(classes), -1)
    cluster[trained], centroids = cluster_classes(means, classes_each)
    return Clusters(cluster=cluster, centroids=centroids)


@step
def negatives(
    classes: Sequence[Examples], cluster: np.ndarray, number: int, count: int, seed: int
) -> Examples:
    """From the other classes of its cluster, or from all if it is alone there."""
    others = (cluster >= 0) & (np.arange(len(cluster)) != number)
    neighbours = others & (cluster == cluster[number])
    chosen = neighbours if neighbours.any() else others
    rivals = [each for each, is_rival in zip(classes, chosen, strict=True) if is_rival]
    rng, images, held = np.random.default_rng(seed), [], []
    for rival in rivals:
        rows = rng.permutation(len(rival.held))[: math.ceil(count / len(rivals))]
        images.append(rival.images[rows])
        held.append(rival.held[rows])
    return Examples(images=np.concatenate(images), held=np.concatenate(held))


@gpu_step
def class_autoencoder(
    own: Examples, budget: Budget, seed: int, checkpoint: Checkpoint = NO_CHECKPOINT
) -> ClassNetwork:
    from plantbench.models.oneclass.algorithm import networks

    images = own.images
    if not len(images):
        return ClassNetwork(weights=np.empty(0), history=np.empty((0, 0)))
    kinds, side = [networks.Kind(images, images, own.held)], images.shape[1]
    weights, history = networks.fit(networks.autoencoder, (side,), kinds, budget, seed, checkpoint)
    return ClassNetwork(weights=weights, history=history)


@gpu_step
def class_siamese(
    own: Examples,
    others: Examples,
    autoencoder: np.ndarray,
    softmax: bool,
    budget: Budget,
    seed: int,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> ClassSiamese:
    from plantbench.models.oneclass.algorithm import networks

    if not len(autoencoder):
        return ClassSiamese(weights=np.empty(0), history=np.empty((0, 0)))
    kinds = []
    for is_member, examples in [(1, own), (0, others)]:
        pairs = networks.pairs(autoencoder, examples.images)
        kinds.append(
            networks.Kind(pairs, np.full((len(pairs), 1), is_member, "float32"), examples.held)
        )
    architecture = own.images.shape[1], softmax
    weights, history = networks.fit(networks.siamese, architecture, kinds, budget, seed, checkpoint)
    _, _, held_loss, _ = history.T
    return ClassSiamese(weights=weights, history=history, softmax=softmax, loss=held_loss.min())


class OneClassPredictor(Predictor):
    side: int
    pad: bool
    cluster: np.ndarray
    centroids: np.ndarray
    autoencoders: Sequence[ClassNetwork]  # by class
    siameses: Sequence[Sequence[ClassSiamese]]  # by kind and class

    @cached_property
    def judges(self) -> Sequence[ClassSiamese]:
        """The kind with the lowest validation loss. With none, the best reconstruction wins.

        One kind serves all classes, since two kinds' scores aren't on one scale.
        """
        return min(self.siameses, key=lambda kind: sum(each.loss or 0 for each in kind), default=())

    def prepare(self, rgb: np.ndarray) -> np.ndarray:
        return framed(rgb, (self.side, self.side), self.pad)

    def n_weights(self) -> int:
        networks = [*self.autoencoders, *self.judges]
        return self.centroids.size + sum(each.weights.size for each in networks)

    def route(self, inputs: np.ndarray) -> np.ndarray:
        return routed(_rows(inputs), self.centroids, self.cluster)

    def scores(self, inputs: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """(N, classes) where `asked`. Each class's networks see all their images in one go."""
        from plantbench.backends.keras.training import Trained
        from plantbench.models.oneclass.algorithm import networks

        scores = np.full(asked.shape, -np.inf)
        for number in np.flatnonzero(asked.any(axis=0)).tolist():
            rows = asked[:, number]
            pairs = networks.pairs(self.autoencoders[number].weights, inputs[rows])
            if self.judges:
                fit = self.judges[number]
                judge = Trained(networks.siamese, (self.side, fit.softmax), fit.weights)
                scores[rows, number] = log_expit(judge.apply(pairs).ravel().astype(float))
            else:
                errors = np.square(pairs[:, 1] - pairs[:, 0])
                scores[rows, number] = -np.log(errors.mean(axis=(1, 2, 3)))
        return scores

    def decide(self, inputs: np.ndarray) -> Predictions:
        return Predictions.from_logits(self.scores(inputs, self.route(inputs)))


@gpu_step
def oneclass(predictor: OneClassPredictor, images: Shards, test: np.ndarray) -> Fit:
    return Fit.of(predictor.decide(gathered(images, test)))
