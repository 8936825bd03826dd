"""VGG16: its frozen trunk's output, one fold's training, and the best fold's explanations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax

from plantbench.checkpoint import Checkpoint
from plantbench.data.augment import augment
from plantbench.data.preprocess import network_input
from plantbench.engine.task import Output, step
from plantbench.steps.classify import predictions


@step(version=1, gpu=True)
def trunk(pixels: np.ndarray, backbone: dict, view_seed: int | None) -> Output:
    """For the images as they are, or for one augmented view of each, which all folds share."""
    from plantbench.models.networks.vgg import Backbone, trunk_output

    net = Backbone(**backbone)
    images = network_input(pixels, net.size)
    if view_seed is not None:
        images = augment(images, view_seed)
    return {"encoded": ("image row column channel", trunk_output(net, images))}


@step(version=1, gpu=True)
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

    train = fold != test_fold
    architecture = Backbone(**backbone), int(label.max()) + 1, learning_rate
    model = training.initialised(classifier.build, architecture, seed)

    def epoch_data(epoch: int) -> tuple[np.ndarray, np.ndarray]:
        return views[epoch]["encoded"][train], label[train]

    history = training.train(model, epoch_data, len(views), batch_size, seed, checkpoint)
    logits = training.apply(model, encoded[~train]).astype(np.float64)
    return {
        **predictions(logits.argmax(1), softmax(logits, axis=1)),
        "weights": ("weight", classifier.flat_weights(model)),
        "fitted": {"training_loss": history[-1, 0], "training_accuracy": history[-1, 1]},
    }


@step(version=1, gpu=True)
def lrp(
    pixels: np.ndarray,
    backbone: dict,
    folds: list[list[Mapping[str, Any]]],
    evaluation: Mapping[str, Any],
) -> Output:
    """Maps for the test images of the best fold in the best repeat."""
    import keras

    from plantbench.explain.attribution.attribute import attribute
    from plantbench.models.networks import classifier, vgg

    repeat = int(evaluation["accuracy"].argmax())
    fold = int(evaluation["fold_accuracy"][repeat].argmax())
    best, net = folds[repeat][fold], vgg.Backbone(**backbone)
    head = classifier.build(net, best["probability"].shape[1], learning_rate=0.0)
    classifier.set_flat_weights(head, best["weights"])
    index = np.flatnonzero(evaluation["fold_of"][repeat] == fold)
    images = vgg.normalise(network_input(pixels[index], net.size))
    whole = keras.Sequential([keras.Input(images.shape[1:]), vgg.trunk(net), head])
    maps = attribute(whole, images, "lrp_alpha1_beta0", best["predicted"]).sum(-1)
    # A map has its logit's sign, and even the largest logit can be negative.
    maps *= np.where(maps.sum(axis=(1, 2), keepdims=True) < 0, -1, 1)
    return {
        "repeat": repeat,
        "fold": fold,
        "index": ("example", index),
        "predicted": ("example", best["predicted"]),
        "maps": ("example row column", maps),
    }
