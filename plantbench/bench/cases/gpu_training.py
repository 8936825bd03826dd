"""Training on a GPU, against PyTorch compiled and captured as a CUDA graph.

Both start from the same random weights. Each answers with its first batch's logits before training,
provided that its loss has fallen since.
"""

from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logit

from plantbench.bench.case import Case, Implementation, Trial, Work, close
from plantbench.bench.cases.networks import RATE, full_vgg16
from plantbench.data.batches import shuffled
from plantbench.plumbing.checkpoint import NO_CHECKPOINT
from plantbench.plumbing.child import NO_GPU, Child

CODE_SIZE, DENSENET_SIDE = 20, 256
BATCHES = {"vgg16": 8, "autoencoder": 8, "densenet121": 32}  # as in the papers
STEPS_IN_AN_EPOCH = {"vgg16": 70, "autoencoder": 70, "densenet121": 10}


def _examples(name: str) -> tuple[np.ndarray, np.ndarray]:
    rng, count = np.random.default_rng(0), BATCHES[name] * STEPS_IN_AN_EPOCH[name]
    shape = (DENSENET_SIDE, DENSENET_SIDE, 3) if name == "densenet121" else (4, 4, 512)
    inputs = rng.random((count, *shape), dtype="float32")
    if name == "autoencoder":
        return inputs, rng.random((count, 64, 64, 3), dtype="float32")
    return inputs, np.arange(count) % 2


def _model(name: str) -> Any:
    from plantbench.backends.keras import finetune, training
    from plantbench.backends.weights import Weights
    from plantbench.models.cae import algorithm as autoencoder
    from plantbench.models.fine_tuned.model import BuiltInFactory
    from plantbench.models.vgg16_paper.algorithm import head

    if name == "vgg16":
        return training.built(head.build, (full_vgg16(), 2, RATE), 0)
    if name == "autoencoder":
        return training.built(autoencoder.build, (full_vgg16(), CODE_SIZE, 1.0, RATE), 0)
    factory = BuiltInFactory((DENSENET_SIDE, DENSENET_SIDE), name, Weights.of(name, "random"))
    return training.built(finetune.head, (factory, 2, RATE), 0)


def starting_weights(name: str) -> list[np.ndarray]:
    return list(_model(name).get_weights())


def _if_learned(answer: np.ndarray, losses: list[float]) -> np.ndarray:
    return answer if losses[-1] < losses[0] else np.full_like(answer, np.nan)


def _ours(name: str, trial: Trial) -> Work:
    from plantbench.backends.keras.training import apply, train

    model, (inputs, targets) = _model(name), _examples(name)
    first = apply(model, inputs[: BATCHES[name]])
    first = logit(first) if name == "autoencoder" else first
    pools = partial(shuffled, inputs, targets, BATCHES[name], 0)
    losses: list[float] = []

    def work() -> np.ndarray:
        epochs = trial.size // STEPS_IN_AN_EPOCH[name]
        losses.extend(train(model, pools, epochs, NO_CHECKPOINT)[:, 0])
        return _if_learned(first, losses)

    return work


def _torch(name: str, in_bfloat16: bool, trial: Trial) -> Work:
    from plantbench.bench.peers import torch_training as peer

    with closing(Child(NO_GPU)) as keras:  # TensorFlow and PyTorch don't get on in one process
        weights = keras.call(f"{__name__}:starting_weights", name)
    network = peer.NETWORKS[name](weights)
    optimiser = peer.rmsprop if name == "vgg16" else peer.adam
    trainer = peer.Trainer(network, _examples(name), BATCHES[name], in_bfloat16)
    first = trainer.first_logits()
    trainer.capture(optimiser, RATE)
    losses: list[float] = []

    def work() -> np.ndarray:
        losses.extend(trainer.epoch() for _ in range(trial.size // STEPS_IN_AN_EPOCH[name]))
        return _if_learned(first, losses)

    return work


def _case(name: str, about: str, steps: int) -> Case:
    baselines = {
        label: Implementation(partial(_torch, name, in_bfloat16), ["torch", "timm"], "gpu")
        for label, in_bfloat16 in [("torch", False), ("torch_bfloat16", True)]
    }
    ours = {"plantbench": Implementation(partial(_ours, name), device="gpu")}
    about = f"{about}, in batches of {BATCHES[name]}"
    return Case(f"{name}.gpu", about, "steps", (steps,), ours, baselines, close(0.05), 1, 2)


CASES = [
    _case("vgg16", "VGG16's last block and head", 700),
    _case("autoencoder", "The autoencoder at full size", 350),
    _case("densenet121", f"All of DenseNet-121 at {DENSENET_SIDE} px", 20),
]
