"""A factory's classifier as a frozen trunk, which all folds share, and a head that trains."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import keras
import numpy as np

from plantbench.backends.factories import Factory
from plantbench.errors import InputError
from plantbench.explain.attribution.understanding import understood

LARGEST_CUT = 2  # times the image's values; a larger one costs more to store than to compute


def _cut(model: keras.Model) -> keras.KerasTensor | None:
    """The last tensor that alone carries all that the fixed layers before it have computed."""
    graph = getattr(model, "_functional", None) or model  # Keras has no public way to walk it
    levels = sorted(graph._nodes_by_depth.items(), reverse=True)
    nodes = [node for _, level in levels for node in level if not node.is_input]
    last_read = {id(x): place for place, node in enumerate(nodes) for x in node.input_tensors}
    live, cut, weighted = list(graph.inputs), None, False
    for place, node in enumerate(nodes[:-1]):
        weights, variables = (
            getattr(node.operation, kind, []) for kind in ("weights", "variables")
        )
        # A variable that isn't a weight is a random state.
        if getattr(node.operation, "trainable_weights", []) or len(variables) > len(weights):
            break
        weighted |= bool(weights)
        live = [x for x in [*live, *node.outputs] if last_read.get(id(x), 0) > place]
        if weighted and len(live) == 1 and None not in live[0].shape[1:]:
            small = np.prod(live[0].shape[1:]) <= LARGEST_CUT * np.prod(graph.inputs[0].shape[1:])
            cut = live[0] if small else cut
    return cut


def _example(model: keras.Model) -> np.ndarray:
    return np.random.default_rng(0).random((2, *model.inputs[0].shape[1:]), dtype="float32")


def _on_example(model: keras.Model) -> np.ndarray:
    example = _example(model)
    return keras.ops.convert_to_numpy(keras.ops.cast(model(example, training=False), "float32"))


def _operations_in(model: Any) -> list[Any]:
    if not isinstance(model, keras.Model):
        return [model]
    own = model.operations if hasattr(model, "operations") else model.layers
    return [inner for each in own for inner in _operations_in(each)]


def gives_probabilities(model: keras.Model) -> bool:
    if getattr(model, "loss", None):  # a head, of which it is already known
        return not model.loss.get_config()["from_logits"]
    outputs = _on_example(model)
    if outputs.min() < 0 or outputs.max() > 1:
        return False
    if np.allclose(outputs.sum(1), 1, atol=1e-4):
        return True
    try:  # a softmax in half precision, or a sigmoid for each class
        return understood(model, _example(model)).ending is not None
    except InputError:
        return bool(np.allclose(outputs.sum(1), 1, atol=0.01))


@lru_cache(maxsize=1)
def trunk(factory: Factory, n_classes: int) -> keras.Model | None:
    keras.utils.set_random_seed(0)  # frozen weights that are random must be the same in all folds
    model: keras.Model = factory.build(n_classes)
    return None if (cut := _cut(model)) is None else keras.Model(model.inputs[0], cut)


def head(factory: Factory, n_classes: int, learning_rate: float) -> keras.Model:
    model: keras.Model = factory.build(n_classes)
    if (cut := _cut(model)) is not None:
        model = keras.Model(cut, model.outputs[0])
    model.compile(
        keras.optimizers.Adam(learning_rate),
        keras.losses.SparseCategoricalCrossentropy(from_logits=not gives_probabilities(model)),
        metrics=[keras.metrics.SparseCategoricalAccuracy()],
    )
    return model


@lru_cache(maxsize=1)  # attribution analyses a new model anew
def joined(first: keras.Model | None, second: keras.Model) -> keras.Model:
    return second if first is None else keras.Model(first.inputs[0], second(first.outputs[0]))


def centre_logits(model: keras.Model) -> None:
    """Make the logits sum to zero, which changes no probability.

    Training lets them all drift below zero, where deep Taylor has nothing to explain.
    """
    operations = _operations_in(model)
    weighted = (each for each in reversed(operations) if getattr(each, "weights", None))
    if not isinstance(last := next(weighted, None), keras.layers.Dense) or last.units == 1:
        return
    weights, is_last = last.get_weights(), last is operations[-1]
    sure = is_last and last.activation in (keras.activations.linear, keras.activations.softmax)
    before = None if sure else _on_example(model)
    last.set_weights([w - w.mean(-1, keepdims=True) for w in weights])
    if before is not None and np.ptp(_on_example(model) - before, axis=1).max() > 1e-4:
        last.set_weights(weights)  # what follows it is no softmax


@contextmanager
def randomised(model: keras.Model, seed: int) -> Iterator[None]:
    """Meanwhile each kernel is shuffled: it has learned nothing, but keeps its scale.

    Not in a copy, since Keras can't copy most Lambdas and custom layers.
    """
    weights, rng = model.get_weights(), np.random.default_rng(seed)
    try:
        model.set_weights(
            [rng.permutation(w.ravel()).reshape(w.shape) if w.ndim > 1 else w for w in weights]
        )
        centre_logits(model)
        yield
    finally:
        model.set_weights(weights)
