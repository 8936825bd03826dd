"""The part of the paper's CNN that trains: block 5 and the head, from trunk output to logits."""

import math
from functools import partial
from typing import Any

import keras
from keras import layers

from plantbench.models.vgg16_paper.algorithm.backbone import Backbone
from plantbench.models.vgg16_paper.algorithm.blocks import top

LEAST_FUSED = 2**20  # weights; for fewer, compiling costs more than it saves


@keras.saving.register_keras_serializable("plantbench")  # so that the model can be cloned
class FusedRMSprop(keras.optimizers.RMSprop):
    """TensorFlow on a CPU would make nine passes over a large kernel; XLA makes one."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        step = partial(super().update_step, variable=variable)
        if keras.backend.backend() == "tensorflow" and math.prod(variable.shape) >= LEAST_FUSED:
            import tensorflow as tf

            step = tf.function(step, jit_compile=True, autograph=False)
        step(gradient, learning_rate=keras.ops.cast(learning_rate, variable.dtype))


def build(backbone: Backbone, n_classes: int, learning_rate: float) -> keras.Sequential:
    model = top(backbone)
    model.add(layers.Dense(backbone.channels(1024), activation="relu"))
    model.add(layers.Dropout(0.5))
    model.add(layers.Dense(n_classes))
    model.compile(
        # Keras 3 moved ε inside the square root; this value comes close to Keras 2's rule.
        FusedRMSprop(learning_rate, epsilon=1e-14),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=[keras.metrics.SparseCategoricalAccuracy()],
    )
    return model
