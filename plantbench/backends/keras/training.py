"""Seeded, resumable training that compiles each architecture once in a process."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

import keras
import numpy as np

from plantbench.backends.epochs import EarlyStopping, run_epochs
from plantbench.backends.keras.compiled_epochs import CompiledEpochs
from plantbench.backends.keras.finetune import gives_probabilities
from plantbench.data.batches import Pool
from plantbench.plumbing.checkpoint import Checkpoint, State
from plantbench.plumbing.devices import gpu_available

CPU_BATCH, GPU_BATCH = 8, 64  # for inference; on a CPU, a larger one falls out of the cache
KEPT = 3  # compiled architectures
Builder = Callable[..., keras.Model]


class Traced(NamedTuple):
    model: keras.Model
    holder: "Trained | None"  # whose weights are in it


_idle: OrderedDict[Hashable, Traced] = OrderedDict()


def apply(model: keras.Model, inputs: np.ndarray) -> np.ndarray:
    """The model's output. Bytes are taken for RGB, and scaled to [0, 1]."""
    size = GPU_BATCH if gpu_available() else CPU_BATCH
    outputs = np.empty((len(inputs), *model.output_shape[1:]), dtype=np.float32)
    for start in range(0, len(inputs), size):
        count = len(part := scaled(inputs[start : start + size]))
        full = part[np.arange(size) % count]  # one shape is traced once
        outputs[start : start + size] = model.predict_on_batch(full)[:count]
    return outputs


def logits_of(model: keras.Model, are_probabilities: bool, inputs: np.ndarray) -> np.ndarray:
    outputs = apply(model, inputs).astype(np.float64)
    return np.log(np.maximum(outputs, 1e-45)) if are_probabilities else outputs


def scaled(values: np.ndarray) -> np.ndarray:
    return values / np.float32(255) if values.dtype == np.uint8 else values


def flat_weights(model: keras.Model) -> np.ndarray:
    return np.concatenate([each.ravel() for each in model.get_weights()])


def set_flat_weights(model: keras.Model, flat: np.ndarray) -> None:
    shapes = [each.shape for each in model.weights]
    parts = np.split(flat, np.cumsum([np.prod(shape, dtype=int) for shape in shapes])[:-1])
    model.set_weights([part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)])


def _variables(model: keras.Model) -> list[keras.Variable]:
    """All that training changes: weights, random states and the optimiser's."""
    return [*model.variables, *model.optimizer.variables]


@contextmanager
def _borrowed(key: Hashable, traced: Traced) -> Iterator[keras.Model]:
    """Until it is given back, anyone else who wants this architecture builds their own."""
    try:
        yield traced.model
    finally:
        _idle[key] = traced
        if len(_idle) > KEPT:
            _idle.popitem(last=False)


def built(build: Builder, architecture: tuple, seed: int) -> keras.Model:
    keras.utils.set_random_seed(seed)
    model = build(*architecture)
    model.optimizer.build(model.trainable_variables)
    return model


@contextmanager
def initialised(build: Builder, architecture: tuple, seed: int) -> Iterator[keras.Model]:
    """Lends `build(*architecture)`, as this seed starts it.

    TensorFlow takes seconds to trace a training step and never frees all of it, so a model that
    is already traced is given the new model's values instead.
    """
    model, key = built(build, architecture, seed), (build, architecture)
    if traced := _idle.pop(key, None):
        for variable, start in zip(_variables(traced.model), _variables(model), strict=True):
            variable.assign(start)
        model = traced.model
    with _borrowed(key, Traced(model, None)):
        yield model


class Trained:
    """A network's weights. They are its own: it only borrows a traced model to run them in."""

    def __init__(
        self,
        build: Builder,
        architecture: tuple,
        weights: np.ndarray,
        adjust: Callable[[keras.Model], None] | None = None,
    ) -> None:
        """`adjust` is called on the model whenever the weights have been put in."""
        self._key, self._weights, self._adjust = (build, architecture), weights, adjust
        self._open: keras.Model | None = None

    @contextmanager
    def model(self) -> Iterator[keras.Model]:
        if self._open is not None:
            yield self._open
            return
        model, holder = _idle.pop(self._key, None) or (built(*self._key, seed=0), None)
        if holder is not self:
            set_flat_weights(model, self._weights)
            if self._adjust:
                self._adjust(model)
        with _borrowed(self._key, Traced(model, self)) as self._open:
            try:
                yield model
            finally:
                self._open = None

    def apply(self, inputs: np.ndarray) -> np.ndarray:
        with self.model() as model:
            return apply(model, inputs)


def mean_scores(model: keras.Model, epoch: Iterable[Pool], training: bool) -> np.ndarray:
    """The loss and the model's one metric."""
    if gpu_available() and model.jit_compile:  # which is off if a layer can't be compiled
        return CompiledEpochs.of(model, training).mean_scores(epoch)
    step = model.train_on_batch if training else model.test_on_batch
    totals, count = np.zeros(2), 0
    for inputs, targets in chain.from_iterable(map(Pool.batches, epoch)):
        model.reset_metrics()
        # Two copies have the same mean, and without AVX-512 take a hundredth of the time of one.
        rows = [0, 0] if len(inputs) == 1 else slice(None)
        totals += np.multiply(step(scaled(inputs[rows]), scaled(targets[rows])), len(inputs))
        count += len(inputs)
    return totals / count


class KerasLearner:
    def __init__(self, model: keras.Model) -> None:
        self.model, self._rate_share = model, 1.0
        self._first_rate = float(keras.ops.convert_to_numpy(model.optimizer.learning_rate))

    def epoch(self, number: int, pools: Iterable[Pool], rate_share: float) -> np.ndarray:
        if rate_share != self._rate_share:  # it costs a GPU a transfer
            self.model.optimizer.learning_rate = self._first_rate * rate_share
            self._rate_share = rate_share
        return mean_scores(self.model, pools, training=True)

    def state(self) -> State:
        values = map(keras.ops.convert_to_numpy, _variables(self.model))
        return {str(i): each for i, each in enumerate(values)}

    def restore(self, state: State) -> None:
        for i, variable in enumerate(_variables(self.model)):
            variable.assign(state[str(i)])

    def weights(self) -> np.ndarray:
        return flat_weights(self.model)

    def set_weights(self, flat: np.ndarray) -> None:
        set_flat_weights(self.model, flat)

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        return logits_of(self.model, gives_probabilities(self.model), inputs)


def train(
    model: keras.Model,
    pools: Callable[[int], Iterable[Pool]],
    epochs: int,
    checkpoint: Checkpoint,
    stopping: EarlyStopping | None = None,
    anneal: bool = False,
) -> np.ndarray:
    return run_epochs(KerasLearner(model), pools, epochs, checkpoint, stopping, anneal)
