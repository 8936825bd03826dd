"""The one-class study's two costs, against doing each class and each image by itself."""

from typing import Any

import numpy as np

from plantbench.bench.case import Case, Implementation, Trial, Work
from plantbench.models.oneclass.algorithm.budget import Budget
from plantbench.plumbing.checkpoint import NO_CHECKPOINT

SIDE, BATCH, CLASSES = 64, 8, 4


def _images(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(256, size=(count, SIDE, SIDE, 3), dtype=np.uint8)


def _fit(trial: Trial) -> Work:
    from plantbench.models.oneclass.algorithm import networks

    images = _images(BATCH)
    kinds = [networks.Kind(images, images, np.zeros(BATCH, dtype=bool))]
    budget = Budget(epochs=1, least_steps=trial.size, batch_size=BATCH, patience=1)

    def work() -> float:
        _, history = networks.fit(networks.autoencoder, (SIDE,), kinds, budget, 0, NO_CHECKPOINT)
        _, _, held_loss, _ = history[0]
        return held_loss

    return work


def _fit_anew(trial: Trial) -> Work:
    import keras

    from plantbench.models.oneclass.algorithm import networks

    images = _images(BATCH) / np.float32(255)
    repeated = np.concatenate([images] * trial.size)

    def work() -> float:
        keras.utils.set_random_seed(0)
        fitted = networks.autoencoder(SIDE).fit(
            repeated, repeated, BATCH, validation_data=(images, images), shuffle=False, verbose=0
        )
        return fitted.history["val_loss"][0]

    return work


def _networks() -> list[tuple[Any, Any]]:
    import keras

    from plantbench.models.oneclass.algorithm import networks

    keras.utils.set_random_seed(0)
    return [(networks.autoencoder(SIDE), networks.siamese(SIDE, False)) for _ in range(CLASSES)]


def _classify(trial: Trial) -> Work:
    from plantbench.backends.keras.training import flat_weights
    from plantbench.models.oneclass.steps import ClassNetwork, ClassSiamese, OneClassPredictor

    pairs, unused = _networks(), np.empty(0)
    autoencoders = [ClassNetwork(weights=flat_weights(each), history=unused) for each, _ in pairs]
    judges = [
        ClassSiamese(weights=flat_weights(each), history=unused, softmax=False) for _, each in pairs
    ]
    model = OneClassPredictor(SIDE, True, np.zeros(CLASSES), unused, autoencoders, [judges])
    images = _images(trial.size)
    return lambda: model.scores(images, np.ones((len(images), CLASSES), dtype=bool))


def _classify_singly(trial: Trial) -> Work:
    networks, images = _networks(), _images(trial.size)[:, None] / np.float32(255)

    def score(image: np.ndarray, autoencoder: Any, siamese: Any) -> float:
        logit = siamese.predict_on_batch(np.stack([image, autoencoder.predict_on_batch(image)], 1))
        return -np.logaddexp(0, -logit.item())

    return lambda: np.array([[score(image, *pair) for pair in networks] for image in images])


CASES = [
    Case(
        "oneclass.fit",
        "One class's autoencoder; the baseline builds and traces it anew",
        "steps",
        (10, 40),
        {"plantbench": Implementation(_fit)},
        {"keras": Implementation(_fit_anew)},
    ),
    Case(
        "oneclass.classify",
        f"Scoring under {CLASSES} classes; the baseline takes one image at a time",
        "images",
        (8, 64),
        {"plantbench": Implementation(_classify)},
        {"keras": Implementation(_classify_singly)},
    ),
]
