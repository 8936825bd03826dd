"""Steps for testing the engine. Workers import them by name, so they have a module of their own."""

import os
import signal
from dataclasses import field
from pathlib import Path

import numpy as np
import psutil

from plantbench.backends.weights import Weights
from plantbench.core.labels import Truth
from plantbench.core.network import Schedule, network
from plantbench.core.split import Folds, Split
from plantbench.engine.result import Result
from plantbench.engine.task import step
from plantbench.models.cae.model import autoencoder
from plantbench.models.vgg16_paper.algorithm.backbone import Backbone
from plantbench.models.vgg16_paper.model import AugmentedFeed, Block5AndHead
from plantbench.models.vgg16_paper.trunk import trunk
from plantbench.plumbing.record import Record


class Total(Result):
    sum: np.ndarray
    note: str | None = None


class Note(Record):
    text: str = ""
    place: str = field(default="", compare=False)


@step
def total(parts, note=None) -> Total:
    return Total(sum=np.atleast_1d(sum(parts)), note=note and note.text)


@step
def total_backwards(parts, note=None) -> Total:
    return total(reversed(parts), note)


@step
def given_folds(fold) -> Folds:
    return Folds.testing(*(np.array(fold) == each for each in range(max(fold) + 1)))


@step
def die(signal_name) -> Total:
    os.kill(os.getpid(), signal.Signals[signal_name])


@step
def delete(store, after) -> Total:
    for path in Path(store).glob("total-*"):
        path.unlink()
    return total([0])


@step
def network_fit(number) -> Total:
    """The classifier and three sizes of autoencoder in turn, as in a sweep. Gives its megabytes."""
    backbone = Backbone(Weights.of("vgg16", "random"), 0.125, 32)
    pixels = np.random.default_rng(0).random((16, 32, 32, 1))
    plain, rows = trunk(pixels, backbone, None), np.arange(16)
    split, truth = Split(rows >= 8, rows < 8), Truth(rows % 2, rows)
    if number % 2:
        feed = AugmentedFeed(plain, [plain], 8)
        network(Block5AndHead(2, 1e-4, backbone), feed, Schedule(1), truth, split, number)
    else:
        size = {"code_size": 2 + number // 2 % 3}
        autoencoder(pixels, plain.encoded, backbone, size, split, 0.05, 1e-3, 1, 8, number)
    return total([psutil.Process().memory_info().rss / 1e6])
