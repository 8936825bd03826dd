"""The reference maps are iNNvestigate 1.0.8's, on tiny networks with random weights."""

from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers

from plantbench import InputError
from plantbench.explain.lrp import lrp_alpha1_beta0

REFERENCE = np.load(Path(__file__).with_name("innvestigate-1.0.8.npz"))


def network(name):
    def conv(filters, number):
        return layers.Conv2D(filters, 3, padding="same", activation="relu", name=f"conv{number}")

    body = [
        conv(5, 1),
        conv(6, 2),
        layers.MaxPool2D(),
        conv(7, 3),
        layers.MaxPool2D(),
        layers.Flatten(),
    ]
    head = [
        layers.Dense(10, "relu", name="dense1"),
        layers.Dropout(0.5),
        layers.Dense(3, name="logits"),
    ]
    model = keras.Sequential([keras.Input((12, 12, 3)), *body, *head])
    for layer in filter(lambda layer: layer.weights, model.layers):
        layer.set_weights([REFERENCE[f"{name}/weights/{layer.name}/{k}"] for k in range(2)])
    return model


@pytest.mark.parametrize("name", ["plain", "nobias"])
def test_maps_are_innvestigates(name):
    expected = REFERENCE[f"{name}/maps/lrp_alpha1_beta0"]
    maps = lrp_alpha1_beta0(network(name).layers, REFERENCE[f"{name}/x"])
    np.testing.assert_allclose(maps, expected, atol=1e-4 * np.abs(expected).max())


def test_without_biases_the_logit_is_conserved():
    maps = lrp_alpha1_beta0(network("nobias").layers, REFERENCE["nobias/x"])
    np.testing.assert_allclose(maps.sum((1, 2, 3)), REFERENCE["nobias/logits"].max(1), rtol=1e-4)


def test_a_layer_with_no_rule_is_refused_by_name():
    with pytest.raises(InputError, match="'odd'"):
        lrp_alpha1_beta0([layers.LayerNormalization(name="odd")], np.zeros((1, 3)))
