"""A look inside a fitted one-class model: its routing, its training and its reconstructions."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from plantbench.core.evaluation import Measured
from plantbench.core.shards import Shards, gathered
from plantbench.engine.result import Result
from plantbench.engine.task import gpu_step
from plantbench.models.oneclass.steps import ClassNetwork, OneClassPredictor

RECONSTRUCTIONS_SHOWN = 6


class Routing(Measured):
    place = "routing"

    cluster: Annotated[np.ndarray, "class"]


class ClassPictures(Result):
    place = "classes"

    picture: Annotated[np.ndarray, "example row column colour"]
    by: Annotated[np.ndarray, "example autoencoder"]  # the right class, then a wrong one
    reconstruction: Annotated[np.ndarray, "example autoencoder row column colour"]
    autoencoder_history: Annotated[np.ndarray, "trained autoencoder_epoch score"]
    siamese_history: Annotated[np.ndarray, "trained siamese_epoch score"]
    softmax: bool


@gpu_step
def routing(
    predictor: OneClassPredictor,
    predicted: np.ndarray,
    images: Shards,
    label: np.ndarray,
    test: np.ndarray,
) -> Routing:
    """How often an image reaches its own class, and the accuracy if it always did."""
    inputs, truth, cluster = gathered(images, test), label[test], predictor.cluster
    known, reached = cluster[truth] >= 0, predictor.route(inputs)[range(len(truth)), truth]
    lost, perfect = known & ~reached, predicted.copy()
    own_cluster = cluster[truth[lost], None] == cluster
    perfect[lost] = predictor.scores(inputs[lost], own_cluster).argmax(axis=1)
    figures = {
        "routing_accuracy": reached[known].mean() if known.any() else np.nan,
        "accuracy_if_routed_perfectly": np.mean(perfect == truth),
    }
    return Routing(cluster=cluster, measures=figures)


def _curves(fits: Sequence[ClassNetwork], trained: np.ndarray) -> np.ndarray:
    """NaN after a class has stopped."""
    histories = [fits[number].history for number in trained]
    curves = np.full((len(histories), max(map(len, histories)), histories[0].shape[1]), np.nan)
    for curve, history in zip(curves, histories, strict=True):
        curve[: len(history)] = history
    return curves


@gpu_step
def class_pictures(
    predictor: OneClassPredictor, images: Shards, label: np.ndarray, test: np.ndarray
) -> ClassPictures:
    """Training curves, and some test images through the right and a wrong autoencoder."""
    from plantbench.models.oneclass.algorithm.networks import reconstructions

    trained, rng = np.flatnonzero(predictor.cluster >= 0), np.random.default_rng(0)
    order = rng.permutation(np.flatnonzero(test & np.isin(label, trained)))
    _, first_of_each_class = np.unique(label[order], return_index=True)
    index = np.sort(order[np.sort(first_of_each_class)][:RECONSTRUCTIONS_SHOWN])
    shown = gathered(images, np.isin(np.arange(len(label)), index))
    by = [[right, rng.choice(trained[trained != right])] for right in label[index]]
    made = [
        [reconstructions(predictor.autoencoders[number].weights, image[None])[0] for number in pair]
        for image, pair in zip(shown, by, strict=True)
    ]
    return ClassPictures(
        picture=shown,
        by=np.reshape(by, (-1, 2)),
        reconstruction=np.reshape(made, (-1, 2, *shown.shape[1:])),
        autoencoder_history=_curves(predictor.autoencoders, trained),
        siamese_history=_curves(predictor.judges, trained),
        softmax=bool(predictor.judges[trained[0]].softmax),
    )
