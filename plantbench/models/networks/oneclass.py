"""One class's two networks in Hamrouni et al. 2021: an autoencoder, and a Siamese judge of it."""

from collections.abc import Iterator
from functools import partial

import keras
import numpy as np
from keras import layers, ops

from plantbench.checkpoint import Checkpoint
from plantbench.models.networks.training import Batch, EarlyStopping, initialised, train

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


def fit(
    model_of: tuple,
    kinds: list[tuple[np.ndarray, np.ndarray, np.ndarray]],
    epochs: int,
    least_steps: int,
    batch_size: int,
    patience: int,
    seed: int,
    checkpoint: Checkpoint,
) -> tuple[keras.Model, np.ndarray]:
    """`model_of` is a builder and its arguments. Returns the best epoch's model, and the history.

    Each of the `kinds` (inputs, targets, which are for validation) fills an equal share of every
    batch. An epoch is one pass over the first kind, but at least `least_steps`, for tiny classes.
    """
    model, each = initialised(model_of[0], model_of[1:], seed), max(1, batch_size // len(kinds))

    def balanced(rows: list[np.ndarray], steps: int) -> Iterator[Batch]:
        for step in range(steps):
            taken = [np.take(r, np.arange(each) + step * each, mode="wrap") for r in rows]
            parts = [(x[i], y[i]) for (x, y, _), i in zip(kinds, taken, strict=True)]
            yield np.concatenate([x for x, _ in parts]), np.concatenate([y for _, y in parts])

    def training(epoch: int) -> Iterator[Batch]:
        rng = np.random.default_rng([seed, epoch])
        rows = [rng.permutation(np.flatnonzero(~held)) for *_, held in kinds]
        return balanced(rows, max(least_steps, -(-len(rows[0]) // each)))

    def validation() -> Iterator[Batch]:
        rows = [np.flatnonzero(held if held.any() else ~held) for *_, held in kinds]
        return balanced(rows, -(-max(map(len, rows)) // each))

    return model, train(model, training, epochs, checkpoint, EarlyStopping(validation, patience))
