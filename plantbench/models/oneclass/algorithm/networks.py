"""One class's two networks in Hamrouni et al. 2021: an autoencoder, and a Siamese judge of it."""

import math
from functools import partial
from typing import NamedTuple

import keras
import numpy as np
from keras import layers, ops

from plantbench.backends.epochs import EarlyStopping
from plantbench.backends.keras.training import (
    Builder,
    Trained,
    flat_weights,
    initialised,
    mean_scores,
    train,
)
from plantbench.data.batches import Pool
from plantbench.models.oneclass.algorithm.budget import Budget
from plantbench.plumbing.checkpoint import Checkpoint

ENCODER = ((8, 10), (16, 5), (32, 3), (64, 3))  # filters, kernel's side
CODE_SIZE, SIAMESE_UNITS = 128, 4096
LEARNING_RATE = 1e-3


def autoencoder(side: int) -> keras.Model:
    conv = partial(layers.Conv2D, padding="same", activation="relu")
    # Centred: on a white page, a network that sees 1 everywhere starts by learning only that.
    model = keras.Sequential([keras.Input((side, side, 3)), layers.Rescaling(-1, 1)])
    for filters, size in ENCODER:
        model.add(conv(filters, size))
        model.add(layers.MaxPooling2D())
    coarse = model.output_shape[1:]
    model.add(layers.Flatten())
    model.add(layers.Dense(CODE_SIZE))
    model.add(layers.Dense(int(np.prod(coarse)), "relu"))
    model.add(layers.Reshape(coarse))
    for (filters, _), (_, size) in zip(ENCODER[-2::-1], ENCODER[::-1], strict=False):
        model.add(layers.UpSampling2D())
        model.add(conv(filters, size))
    model.add(layers.UpSampling2D())
    model.add(conv(3, ENCODER[0][1], activation="sigmoid"))
    model.compile(keras.optimizers.Adam(LEARNING_RATE), "binary_crossentropy", metrics=["mse"])
    return model


def siamese(side: int, softmax: bool) -> keras.Model:
    """From pairs (N, 2, side, side, 3) of image and reconstruction, to the logit of membership."""
    twin = keras.Sequential(
        [
            keras.Input((side, side, 3)),
            layers.Rescaling(-1, 1),
            layers.Conv2D(32, 10, activation="relu", kernel_initializer="he_normal"),
            layers.MaxPooling2D(),
            layers.Conv2D(64, 7, activation="relu", kernel_initializer="he_normal"),
            layers.MaxPooling2D(),
            layers.GlobalAveragePooling2D(),
            layers.Dense(SIAMESE_UNITS, "relu", kernel_initializer="he_normal"),
            *([layers.Softmax()] if softmax else []),
        ]
    )
    pairs = keras.Input((2, side, side, 3))
    both = ops.reshape(twin(ops.reshape(pairs, (-1, side, side, 3))), (-1, 2, SIAMESE_UNITS))
    model = keras.Model(pairs, layers.Dense(1)(ops.abs(both[:, 0] - both[:, 1])))
    model.compile(
        keras.optimizers.Adam(LEARNING_RATE),
        keras.losses.BinaryCrossentropy(from_logits=True),
        metrics=[keras.metrics.BinaryAccuracy(threshold=0)],
    )
    return model


def reconstructions(weights: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Of uint8 images, by the autoencoder with these weights."""
    return Trained(autoencoder, (images.shape[1],), weights).apply(images)


def pairs(weights: np.ndarray, images: np.ndarray) -> np.ndarray:
    """What the Siamese network judges."""
    return np.stack([images / np.float32(255), reconstructions(weights, images)], axis=1)


class Kind(NamedTuple):
    """Examples that fill an equal share of every batch."""

    inputs: np.ndarray
    targets: np.ndarray
    held: np.ndarray  # for validation


def fit(
    build: Builder,
    architecture: tuple,
    kinds: list[Kind],
    budget: Budget,
    seed: int,
    checkpoint: Checkpoint,
) -> tuple[np.ndarray, np.ndarray]:
    """The best epoch's weights, and the history. An epoch is one pass over the first kind."""
    each = max(1, budget.batch_size // len(kinds))

    inputs = np.concatenate([kind.inputs for kind in kinds])
    targets = np.concatenate([kind.targets for kind in kinds])
    starts = np.cumsum([0, *(len(kind.held) for kind in kinds[:-1])])

    def balanced(rows: list[np.ndarray], steps: int) -> list[Pool]:
        """`rows` are each kind's own, and start over when they run out."""
        parts = [
            start + np.resize(own, (steps, each)) for start, own in zip(starts, rows, strict=True)
        ]
        return [Pool(inputs, targets, list(np.hstack(parts)))]

    def training(epoch: int) -> list[Pool]:
        rng = np.random.default_rng([seed, epoch])
        rows = [rng.permutation(np.flatnonzero(~kind.held)) for kind in kinds]
        return balanced(rows, max(budget.least_steps, math.ceil(len(rows[0]) / each)))

    def validation() -> list[Pool]:
        rows = [np.flatnonzero(kind.held if kind.held.any() else ~kind.held) for kind in kinds]
        return balanced(rows, math.ceil(max(map(len, rows)) / each))

    with initialised(build, architecture, seed) as model:
        stopping = EarlyStopping(
            lambda: mean_scores(model, validation(), training=False), budget.patience
        )
        history = train(model, training, budget.epochs, checkpoint, stopping)
        return flat_weights(model), history
