"""VGG16: its frozen trunk's output, one fold's training, and the best fold's explanations."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from plantbench.checkpoint import Checkpoint
from plantbench.data.augment import augment
from plantbench.data.preprocess import model_pixels, network_input
from plantbench.data.splits import sides
from plantbench.engine.task import Output, step
from plantbench.models.heads import unseen
from plantbench.steps.fitted import Classifier, Decisions, stretched


@step(version=1, gpu=True)
def trunk(pixels: np.ndarray, backbone: dict, view_seed: int | None) -> Output:
    """For the images as they are, or for one augmented view of each, which all folds share."""
    from plantbench.models.networks.vgg import Backbone, trunk_output

    net = Backbone(**backbone)
    images = network_input(pixels, net.size)
    if view_seed is not None:
        images = augment(images, view_seed)
    return {"encoded": ("image row column channel", trunk_output(net, images))}


@step(version=3, gpu=True)
def vgg16(
    encoded: np.ndarray,
    views: list[Mapping[str, Any]],
    label: np.ndarray,
    fold: np.ndarray,
    test_fold: int,
    backbone: dict,
    learning_rate: float,
    batch_size: int,
    seed: int,
    checkpoint: Checkpoint,
) -> Output:
    """Trains for one epoch on each of the `views`."""
    from plantbench.models.networks import classifier, training
    from plantbench.models.networks.vgg import Backbone

    (train, test), n_classes = sides(fold, test_fold), int(label.max()) + 1
    architecture = Backbone(**backbone), n_classes, learning_rate
    model = training.initialised(classifier.build, architecture, seed)

    def batches(epoch: int) -> Iterator[training.Batch]:
        inputs = views[epoch]["encoded"][train]
        return training.shuffled_batches(inputs, label[train], batch_size, seed, epoch)

    history = training.train(model, batches, len(views), checkpoint)
    offset = unseen(label[train], n_classes)
    return {
        **Decisions.from_logits(training.apply(model, encoded[test]) + offset).output(),
        "weights": ("weight", training.flat_weights(model)),
        "offset": ("class", offset),
        "fitted": {"training_loss": history[-1, 0], "training_accuracy": history[-1, 1]},
    }


def _lrp(
    backbone: dict, weights: np.ndarray, pixels: np.ndarray, targets: np.ndarray, n_classes: int
) -> np.ndarray:
    import keras

    from plantbench.explain.attribution.attribute import attribute
    from plantbench.models.networks import classifier, training, vgg

    net = vgg.Backbone(**backbone)
    head = training.restored(classifier.build, (net, n_classes, 0.0), weights)
    images = vgg.normalise(network_input(pixels, net.size))
    whole = keras.Sequential([keras.Input(images.shape[1:]), vgg.trunk(net), head])
    maps = attribute(whole, images, "lrp_alpha1_beta0", targets).sum(-1)
    # A map has its logit's sign, and even the largest logit can be negative.
    return maps * np.where(maps.sum(axis=(1, 2), keepdims=True) < 0, -1, 1).astype(np.float32)


@step(version=1, gpu=True)
def lrp(
    pixels: np.ndarray,
    backbone: dict,
    folds: list[list[Mapping[str, Any]]],
    evaluation: Mapping[str, Any],
) -> Output:
    """Maps for the test images of the best fold in the best repeat."""
    repeat = int(evaluation["accuracy"].argmax())
    fold = int(evaluation["fold_accuracy"][repeat].argmax())
    best, index = folds[repeat][fold], np.flatnonzero(evaluation["fold_of"][repeat] == fold)
    maps = _lrp(backbone, best["weights"], pixels[index], best["predicted"], len(best["offset"]))
    return {
        "repeat": repeat,
        "fold": fold,
        "index": ("example", index),
        "predicted": ("example", best["predicted"]),
        "maps": ("example row column", maps),
    }


class VGG16(Classifier):
    def __init__(self, side: int, colour: str, backbone: dict, fit: Mapping[str, Any]) -> None:
        self.side, self.colour, self.backbone = side, colour, backbone
        self.weights, self.offset = fit["weights"], fit["offset"]

    def prepare(self, rgb: np.ndarray) -> np.ndarray:
        return model_pixels(rgb, self.side, self.colour).astype(np.float32)

    def decide(self, inputs: np.ndarray) -> Decisions:
        from plantbench.models.networks import classifier, training, vgg

        net = vgg.Backbone(**self.backbone)
        head = training.restored(classifier.build, (net, len(self.offset), 0.0), self.weights)
        encoded = vgg.trunk_output(net, network_input(inputs, net.size))
        return Decisions.from_logits(training.apply(head, encoded) + self.offset)

    def maps(self, images: Sequence[np.ndarray], targets: np.ndarray) -> np.ndarray:
        pixels = np.array(list(map(self.prepare, images)))
        signed = _lrp(self.backbone, self.weights, pixels, targets, len(self.offset))
        return np.array([stretched(np.maximum(each, 0)) for each in signed])
