"""The part of the paper's CNN that trains: block 5 and the head, from trunk output to logits."""

import keras
from keras import layers

from plantbench.models.networks.vgg import Backbone


def build(backbone: Backbone, n_classes: int, learning_rate: float) -> keras.Sequential:
    model = backbone.top()
    model.add(layers.Dense(backbone.channels(1024), activation="relu"))
    model.add(layers.Dropout(0.5))
    model.add(layers.Dense(n_classes))
    model.compile(
        # Keras 3 moved ε inside the square root; this value comes close to Keras 2's rule.
        keras.optimizers.RMSprop(learning_rate, epsilon=1e-14),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=[keras.metrics.SparseCategoricalAccuracy()],
    )
    return model
