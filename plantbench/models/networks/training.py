"""Seeded, resumable training that compiles each architecture once in a process."""

from collections import OrderedDict
from collections.abc import Callable, Hashable

import keras
import numpy as np

from plantbench.checkpoint import Checkpoint, State

INFERENCE_BATCH = 32
KEPT = 2  # compiled architectures
_compiled: OrderedDict[Hashable, keras.Model] = OrderedDict()


def apply(model: keras.Model, inputs: np.ndarray) -> np.ndarray:
    """The model's output, with nothing traced and so nothing left behind in memory."""
    batches = np.split(inputs, range(INFERENCE_BATCH, len(inputs), INFERENCE_BATCH))
    return np.concatenate([keras.ops.convert_to_numpy(model(batch)) for batch in batches])


def _variables(model: keras.Model) -> list[keras.Variable]:
    """All that training changes: weights, random states and the optimiser's."""
    return [*model.variables, *model.optimizer.variables]


def initialised(build: Callable[..., keras.Model], architecture: tuple, seed: int) -> keras.Model:
    """`build(*architecture)` as this seed starts it. It is valid until the next call.

    TensorFlow takes seconds to trace a training step and never frees all of it, so a model that
    is already traced is given the new model's values instead.
    """
    keras.utils.set_random_seed(seed)
    fresh = build(*architecture)
    fresh.optimizer.build(fresh.trainable_variables)
    model = _compiled.pop((build, architecture), fresh)
    for variable, start in zip(_variables(model), _variables(fresh), strict=True):
        variable.assign(start)
    _compiled[build, architecture] = model
    if len(_compiled) > KEPT:
        _compiled.popitem(last=False)
    return model


def train(
    model: keras.Model,
    epoch_data: Callable[[int], tuple[np.ndarray, np.ndarray]],
    epochs: int,
    batch_size: int,
    seed: int,
    checkpoint: Checkpoint,
) -> np.ndarray:
    """Train in place. Returns (epochs, 2): each epoch's mean loss and the model's one metric."""
    history, variables = [], _variables(model)
    if saved := checkpoint.restore():
        history = list(saved["history"])
        for i, variable in enumerate(variables):
            variable.assign(saved[str(i)])

    def state() -> State:
        values = {str(i): keras.ops.convert_to_numpy(each) for i, each in enumerate(variables)}
        return {**values, "history": np.array(history)}

    for epoch in range(len(history), epochs):
        inputs, targets = epoch_data(epoch)
        order, totals = np.random.default_rng([seed, epoch]).permutation(len(inputs)), np.zeros(2)
        for batch in np.split(order, range(batch_size, len(order), batch_size)):
            model.reset_metrics()
            totals += np.multiply(model.train_on_batch(inputs[batch], targets[batch]), len(batch))
        if not np.isfinite(totals).all():
            raise FloatingPointError(
                f"training diverged in epoch {epoch + 1}; lower the learning rate"
            )
        history.append(totals / len(order))
        checkpoint.offer(state)
    return np.array(history)
