"""Steps for testing the engine. Workers import them by name, so they have a module of their own."""

import os
import signal
from pathlib import Path

import numpy as np
import psutil

from plantbench.engine.task import step
from plantbench.steps import cnn, features


@step(version=1)
def total(parts, note=None):
    return {"sum": ("item", np.atleast_1d(sum(parts))), "note": note}


@step(version=1)
def constant(**values):
    return {name: ("item", v) if isinstance(v, list) else v for name, v in values.items()}


@step(version=1)
def die(signal_name):
    os.kill(os.getpid(), signal.Signals[signal_name])


@step(version=1)
def delete(store, after):
    for path in Path(store).glob("total-*"):
        path.unlink()
    return {"sum": 0}


@step(version=1)
def network_fit(number, checkpoint):
    """The classifier and three sizes of autoencoder in turn, as in a sweep."""
    backbone = {"source": "random", "identity": "random", "width": 0.125, "size": 32}
    pixels = np.random.default_rng(0).random((16, 32, 32, 1))
    encoded = cnn.trunk.function(pixels, backbone, None)["encoded"][1]
    fold, label = np.arange(16) // 8, np.arange(16) % 2
    if number % 2:
        views = [{"encoded": encoded}]
        cnn.vgg16.function(encoded, views, label, fold, 0, backbone, 1e-4, 8, number, checkpoint)
    else:
        size = {"code_size": 2 + number // 2 % 3}
        options = {"epochs": 1, "decoder_width": 0.05, "learning_rate": 1e-3, "batch_size": 8}
        features.autoencoder.function(
            pixels, encoded, backbone, size, options, number, checkpoint, fold, 0
        )
    return {"megabytes": psutil.Process().memory_info().rss / 1e6}
