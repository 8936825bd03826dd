"""Epochs on a GPU, where a step takes less time than the host needs to feed it.

The examples stay on the card, and XLA compiles the loop over their batches as one program.
"""

import weakref
from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby
from math import ceil
from typing import Any

import keras
import numpy as np
from keras import ops

from plantbench.data.batches import Pool

Tensor = Any
Program = Callable[[Tensor, Tensor, np.ndarray, np.ndarray], None]  # inputs, targets, rows, steps
MOST_STEPS = 256  # in one call
MOST_PADDING = 4096  # examples


def _batch(examples: tuple[Tensor, Tensor], rows: Tensor) -> tuple[Tensor, ...]:
    def gathered(values: Tensor) -> Tensor:
        taken = ops.take(values, rows, axis=0)
        is_rgb = keras.backend.standardize_dtype(taken.dtype) == "uint8"
        return ops.cast(taken, "float32") / 255 if is_rgb else taken

    return tuple(map(gathered, examples))


def _loop(
    step: Callable, state: Any, inputs: Tensor, targets: Tensor, rows: Tensor, steps: Tensor
) -> Any:
    """The number of steps is a value and not a shape, so all folds share one program."""
    return ops.fori_loop(
        0, steps, lambda i, state: step(state, _batch((inputs, targets), rows[i])), state
    )


def _on_jax(model: keras.Model, training: bool) -> Program:
    """Keras's step takes all the variables' values there, and gives the new ones."""
    import jax

    own_step = model.train_step if training else model.test_step
    loop = jax.jit(partial(_loop, lambda *given: own_step(*given)[1]), donate_argnums=0)
    groups = (
        model.trainable_variables,
        model.non_trainable_variables,
        *([model.optimizer.variables] if training else []),
        model.metrics_variables,
    )

    def program(*arguments: Tensor) -> None:
        state = loop(tuple([each.value for each in group] for group in groups), *arguments)
        for group, values in zip(groups, state, strict=True):
            for variable, value in zip(group, values, strict=True):
                variable.assign(value)

    return program


def _on_tensorflow(model: keras.Model, training: bool) -> Program:
    """Keras's step changes the variables itself there."""
    import tensorflow as tf

    def step(nothing: Tensor, batch: tuple[Tensor, ...]) -> Tensor:
        (model.train_step if training else model.test_step)(batch)
        return nothing

    return tf.function(partial(_loop, step, 0), jit_compile=True, autograph=False)


def _padded(values: np.ndarray, length: int) -> np.ndarray:
    padded = np.zeros((length, *values.shape[1:]), values.dtype)
    padded[: len(values)] = values
    return padded


class _Resident:
    """An array's copy on the card, which is sent once and lasts as long as the array."""

    def __init__(self) -> None:
        self._source: Callable[[], np.ndarray | None] = lambda: None
        self._tensor: Tensor = None

    def _forget(self, *_: object) -> None:
        self._tensor = None

    def of(self, values: np.ndarray) -> Tensor:
        if self._source() is not values:
            self._forget()
            # Each new shape is compiled anew, so there are few.
            unit = min(2 ** (len(values) - 1).bit_length(), MOST_PADDING)
            self._tensor = ops.convert_to_tensor(_padded(values, unit * ceil(len(values) / unit)))
            self._source = weakref.ref(values, self._forget)
        return self._tensor


class CompiledEpochs:
    """One model's, either for training or for testing."""

    def __init__(self, model: keras.Model, training: bool) -> None:
        self._model, self._training = model, training
        self._inputs, self._targets = _Resident(), _Resident()
        self._program: Program | None = None

    @classmethod
    def of(cls, model: keras.Model, training: bool) -> "CompiledEpochs":
        """They are kept on the model, as Keras keeps its own compiled steps."""
        kept = vars(model).setdefault("_compiled_epochs", {})
        return kept.setdefault(training, cls(model, training))

    def _run(self, pool: Pool) -> None:
        examples = self._inputs.of(pool.inputs), self._targets.of(pool.targets)
        if self._program is None:
            # This makes the metrics' variables. Keras has no public way that runs no step.
            self._model._symbolic_build(data_batch=_batch(examples, pool.rows[0]))
            make = _on_jax if keras.backend.backend() == "jax" else _on_tensorflow
            self._program = make(self._model, self._training)
        for _, of_one_size in groupby(pool.rows, len):
            rows = np.array(list(of_one_size), "int32")
            for part in np.split(rows, range(MOST_STEPS, len(rows), MOST_STEPS)):
                self._program(*examples, _padded(part, MOST_STEPS), np.array(len(part), "int32"))

    def mean_scores(self, epoch: Iterable[Pool]) -> np.ndarray:
        self._model.reset_metrics()
        for pool in epoch:
            self._run(pool)
            del pool  # before the next is read
        scores = self._model.get_metrics_result()
        return np.array([scores.pop("loss"), *scores.values()], dtype=float)
