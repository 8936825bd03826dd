"""Hamrouni et al.'s model. A class's fits see only that class's images and its negatives, so they
are keyed by those, and outlive a change to any other class.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import log_expit

from plantbench.checkpoint import Checkpoint
from plantbench.data.preprocess import framed
from plantbench.data.splits import held_out, sides
from plantbench.engine.task import Output, step
from plantbench.models.hierarchy import cluster_classes, routed
from plantbench.steps.fitted import Classifier, Decisions, measures, restore
from plantbench.steps.shards import Shards, gathered

Results = Sequence[Mapping[str, Any]]  # one for each class
IMAGES = "image row column colour"
RECONSTRUCTIONS_SHOWN = 6


def _rows(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), np.prod(images.shape[1:])) / np.float32(255)


@step(version=1)
def class_images(
    images: Shards,
    number: int,
    label: np.ndarray,
    group: np.ndarray,
    fold: np.ndarray,
    test_fold: int,
    validation_share: float,
    seed: int,
) -> Output:
    own = sides(fold, test_fold)[0] & (label == number)
    held = held_out(label[own], group[own], validation_share, seed, True) if own.any() else own[:0]
    return {"images": (IMAGES, gathered(images, own)), "held": ("image", held)}


@step(version=1)
def clusters(classes: Results, classes_each: int | None) -> Output:
    trained = [number for number, each in enumerate(classes) if len(each["held"])]
    means = np.array([_rows(classes[number]["images"]).mean(0) for number in trained])
    cluster = np.full(len(classes), -1)
    cluster[trained], centroids = cluster_classes(means, classes_each)
    return {"cluster": ("class", cluster), "centroids": ("centroid pixel", centroids)}


@step(version=1)
def negatives(classes: Results, cluster: np.ndarray, number: int, count: int, seed: int) -> Output:
    """From the other classes of its cluster, or from all if it is alone there."""
    others = (cluster >= 0) & (np.arange(len(cluster)) != number)
    rivals = np.flatnonzero(
        near if (near := others & (cluster == cluster[number])).any() else others
    )
    rng, taken = np.random.default_rng(seed), []
    for rival in (classes[i] for i in rivals.tolist()):
        rows = rng.permutation(len(held := rival["held"]))[: -(-count // len(rivals))]
        taken.append((rival["images"][rows], held[rows]))
    images, held = map(np.concatenate, zip(*taken, strict=True))
    return {"images": (IMAGES, images), "held": ("image", held)}


def _fit_output(model: Any, history: np.ndarray) -> Output:
    from plantbench.models.networks.training import flat_weights

    return {"weights": ("weight", flat_weights(model)), "history": ("epoch score", history)}


def _reconstructions(weights: np.ndarray, images: np.ndarray) -> np.ndarray:
    from plantbench.models.networks import oneclass, training

    model = training.restored(oneclass.autoencoder, images.shape[1:2], weights)
    return training.apply(model, images)


def _pairs(weights: np.ndarray, images: np.ndarray) -> np.ndarray:
    return np.stack([images / np.float32(255), _reconstructions(weights, images)], 1)


@step(version=1, gpu=True)
def class_autoencoder(
    own: Mapping[str, Any], options: dict, seed: int, checkpoint: Checkpoint
) -> Output:
    from plantbench.models.networks import oneclass

    if not len(images := own["images"]):
        return {"weights": None}
    model_of, kinds = (oneclass.autoencoder, images.shape[1]), [(images, images, own["held"])]
    return _fit_output(*oneclass.fit(model_of, kinds, **options, seed=seed, checkpoint=checkpoint))


@step(version=1, gpu=True)
def class_siamese(
    own: Mapping[str, Any],
    others: Mapping[str, Any],
    autoencoder: np.ndarray | None,
    softmax: bool,
    options: dict,
    seed: int,
    checkpoint: Checkpoint,
) -> Output:
    from plantbench.models.networks import oneclass

    if autoencoder is None:
        return {"weights": None}
    kinds = [
        (
            _pairs(autoencoder, kind["images"]),
            np.full((len(kind["held"]), 1), member, "float32"),
            kind["held"],
        )
        for member, kind in [(1, own), (0, others)]
    ]
    model_of = oneclass.siamese, kinds[0][0].shape[2], softmax
    model, history = oneclass.fit(model_of, kinds, **options, seed=seed, checkpoint=checkpoint)
    return {**_fit_output(model, history), "softmax": softmax, "loss": float(history[:, 2].min())}


class OneClass(Classifier):
    """With no `siameses`, the least reconstruction error wins.

    Of several kinds, the one with the lowest validation loss serves all classes: their scores
    aren't on one scale, so they can't be mixed.
    """

    def __init__(
        self,
        side: int,
        pad: bool,
        clusters: Mapping[str, Any],
        autoencoders: Results,
        siameses: Sequence[Results],
    ) -> None:
        self.side, self.pad, self.autoencoders = side, pad, autoencoders
        self.siameses = min(
            siameses, key=lambda fits: sum(f.get("loss", 0) for f in fits), default=()
        )
        self.cluster, self.centroids = clusters["cluster"], clusters["centroids"]

    def prepare(self, rgb: np.ndarray) -> np.ndarray:
        return framed(rgb, (self.side, self.side), self.pad)

    def route(self, inputs: np.ndarray) -> np.ndarray:
        return routed(_rows(inputs), self.centroids, self.cluster)

    def scores(self, inputs: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """(N, classes) where `asked`. Each class's networks see all their images in one go."""
        from plantbench.models.networks import oneclass, training

        scores = np.full(asked.shape, -np.inf)
        for number in np.flatnonzero(asked.any(0)).tolist():
            rows = asked[:, number]
            pairs = _pairs(self.autoencoders[number]["weights"], inputs[rows])
            if not self.siameses:
                scores[rows, number] = -np.log(np.square(np.diff(pairs, axis=1)).mean((1, 2, 3, 4)))
            else:
                fit = self.siameses[number]
                judge = training.restored(
                    oneclass.siamese, (self.side, fit["softmax"]), fit["weights"]
                )
                scores[rows, number] = log_expit(training.apply(judge, pairs)[:, 0].astype(float))
        return scores

    def decide(self, inputs: np.ndarray) -> Decisions:
        return Decisions.from_logits(self.scores(inputs, self.route(inputs)))


@step(version=1, gpu=True)
def oneclass(classifier: dict, images: Shards, fold: np.ndarray, test_fold: int) -> Output:
    return restore(classifier).decide(gathered(images, fold == test_fold)).output()


@step(version=1, gpu=True)
def routing(
    classifier: dict,
    predicted: np.ndarray,
    images: Shards,
    label: np.ndarray,
    fold: np.ndarray,
    test_fold: int,
) -> Output:
    """How often an image reaches its own class, and the accuracy if it always did."""
    model: OneClass = restore(classifier)
    inputs, truth = gathered(images, fold == test_fold), label[fold == test_fold]
    known, reached = model.cluster[truth] >= 0, model.route(inputs)[range(len(truth)), truth]
    lost, perfect = known & ~reached, predicted.copy()
    perfect[lost] = model.scores(
        inputs[lost], model.cluster[truth[lost], None] == model.cluster
    ).argmax(1)
    return {
        "cluster": ("class", model.cluster),
        **measures(
            routing_accuracy=reached[known].mean() if known.any() else np.nan,
            accuracy_if_routed_perfectly=np.mean(perfect == truth),
        ),
    }


@step(version=1, gpu=True)
def class_pictures(
    classifier: dict, images: Shards, label: np.ndarray, fold: np.ndarray, test_fold: int
) -> Output:
    """Training curves, and some test images through the right and a wrong autoencoder."""
    model: OneClass = restore(classifier)
    trained, rng = np.flatnonzero(model.cluster >= 0), np.random.default_rng(0)
    order = rng.permutation(np.flatnonzero((fold == test_fold) & np.isin(label, trained)))
    index = np.sort(
        order[np.sort(np.unique(label[order], return_index=True)[1])][:RECONSTRUCTIONS_SHOWN]
    )
    shown = gathered(images, np.isin(np.arange(len(label)), index))
    by = [[right, rng.choice(trained[trained != right])] for right in label[index]]
    made = [
        [_reconstructions(model.autoencoders[number]["weights"], image[None])[0] for number in pair]
        for image, pair in zip(shown, by, strict=True)
    ]

    def curves(fits: Results) -> np.ndarray:
        histories = [fits[number]["history"] for number in trained.tolist()]
        longest = max(map(len, histories))
        return np.array(
            [np.pad(h, ((0, longest - len(h)), (0, 0)), constant_values=np.nan) for h in histories]
        )

    return {
        "picture": ("example row column colour", shown),
        "by": ("example autoencoder", np.reshape(by, (-1, 2))),
        "reconstruction": (
            "example autoencoder row column colour",
            np.reshape(made, (-1, 2, *shown.shape[1:])),
        ),
        "autoencoder_history": ("trained autoencoder_epoch score", curves(model.autoencoders)),
        "siamese_history": ("trained siamese_epoch score", curves(model.siameses)),
        "softmax": model.siameses[trained[0]]["softmax"],
    }
