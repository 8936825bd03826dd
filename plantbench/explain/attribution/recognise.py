"""Telling what a function computes by trying it, so that its spelling makes no difference."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np
from keras import activations, ops

from plantbench.explain.attribution.backend import Tensor
from plantbench.explain.attribution.operations import (
    Activation,
    Affine,
    Linear,
    Operation,
    Product,
    Rectifier,
    Route,
    Sum,
    centring,
    normaliser,
    scale,
)

SIZES = (0.05, 2, 300, 1e5)  # of the values tried; clipping may show only in large ones
TOLERANCE = 1e-4  # of the largest value
USUAL_ACTIVATIONS: list[Callable[[Tensor], Tensor]] = [
    *(activations.relu, activations.relu6, activations.sigmoid, activations.tanh),
    *(activations.silu, activations.gelu, partial(activations.gelu, approximate=True)),
    *(activations.hard_sigmoid, activations.hard_silu, activations.softplus, activations.mish),
    *(activations.elu, activations.selu),
]
Arrays = Sequence[np.ndarray]


def close(a: np.ndarray, b: np.ndarray, tolerance: float = TOLERANCE) -> bool:
    if a.shape != b.shape or not (np.isfinite(a).all() and np.isfinite(b).all()):
        return False
    return bool(np.abs(a - b).max() <= tolerance * max(np.abs(a).max(), np.abs(b).max()))


class Trial:
    """A function of float tensors with these shapes, each of two images."""

    def __init__(self, function: Callable[..., Tensor], shapes: Sequence[tuple[int, ...]]) -> None:
        self.function, self.shapes = function, shapes
        self._rng = np.random.default_rng(0)

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        tensors = (ops.convert_to_tensor(np.asarray(x, "float32")) for x in inputs)
        return ops.convert_to_numpy(self.function(*tensors))

    def drawn(self, size: float) -> list[np.ndarray]:
        return [np.float32(size) * self._rng.standard_normal(s, "float32") for s in self.shapes]

    def filled(self, value: float) -> list[np.ndarray]:
        return [np.full(shape, value, "float32") for shape in self.shapes]

    @cached_property
    def at_zero(self) -> np.ndarray:
        return self(*self.filled(0))

    @cached_property
    def examples(self) -> list[tuple[Arrays, np.ndarray]]:
        return [(inputs := self.drawn(size), self(*inputs)) for size in SIZES]

    def equals(self, other: Callable[..., Tensor], sizes: slice = slice(None)) -> bool:
        reference = Trial(other, self.shapes)
        return all(close(y, reference(*x)) for x, y in self.examples[sizes])

    @cached_property
    def is_affine(self) -> bool:
        def adds_up(x: Arrays, y: np.ndarray, other: Arrays) -> bool:
            parts = np.array([y, self(*other), -self(*map(np.add, x, other)), -self.at_zero])
            return bool(np.abs(parts.sum(0)).max() <= TOLERANCE * np.abs(parts).max())

        with np.errstate(all="ignore"):
            return all(
                adds_up(x, y, self.drawn(size)) and adds_up(x, y, [-each for each in x])
                for size, (x, y) in zip(SIZES, self.examples, strict=True)
            )

    def _halves(self) -> Iterator[np.ndarray]:
        shape = self.shapes[0]
        yield self._rng.random(shape) < 0.5
        yield from (index % 2 == 0 for index in np.indices(shape, sparse=True) if index.size > 1)

    @cached_property
    def is_elementwise(self) -> bool:
        """Whether changing half of the one input leaves the other half of the output."""
        (x, *more), y = self.examples[1]
        if more or y.shape != x.shape:
            return False

        def leaves(half: np.ndarray) -> bool:
            changed = self(np.where(half, x, self.drawn(2)[0]))
            return close(np.nan_to_num(y) * half, np.nan_to_num(changed) * half)

        return all(map(leaves, self._halves()))

    def slope(self) -> np.ndarray:
        """The gradient of the outputs' sum. A difference would lose digits to a large offset."""
        x, ones = self.filled(0)[0], np.ones_like(self.at_zero)
        pull = Operation(self.function).pull
        return ops.convert_to_numpy(
            pull([ops.convert_to_tensor(x)], ops.convert_to_tensor(ones))[0]
        )


def _for_each_channel(values: np.ndarray) -> np.ndarray:
    """Of a batch's values, one row if that stands for all, and else one image's."""
    row = values.reshape(-1, values.shape[-1])[0]
    return row if np.allclose(values, row, rtol=1e-6, atol=0) else values[0]


def activation(trial: Trial) -> Activation:
    low, middle, half, high = (trial(*trial.filled(x)).mean() for x in (-3, 0, 1.5, 3))
    far_low, far_high = (trial(*trial.filled(x)).mean() for x in (-100, 100))
    bends = abs(middle - low) < 0.8 * (high - middle) and high - middle <= 3 * (half - middle)
    bends_elsewhere = abs(middle - far_low) < 0.2 * (far_high - middle) and 10 < far_high < 1e4
    return (Rectifier if bends or bends_elsewhere else Activation)(trial.function)


def usual_activation(trial: Trial) -> Activation | None:
    if trial.is_elementwise and any(trial.equals(each, slice(2)) for each in USUAL_ACTIVATIONS):
        return activation(trial)
    return None


def _bends_at_zero(trial: Trial) -> bool:
    """Any other activation may hide an offset, which takes a share of the relevance."""
    below, above = (trial(*trial.filled(x)) for x in (-1e-3, 1e-3))
    return not trial.at_zero.any() and bool((below != above).all())


def _copies(trial: Trial) -> bool:
    """Its zeros must be padding, and so in the same places for any input, and not a ReLU's."""
    x, y = trial.examples[1]
    sources = np.concatenate([[0], *(each.ravel() for each in x)])
    padding = [trial(*trial.filled(value)) == 0 for value in (-1, 1)]
    return bool(np.isin(y, sources).all() and np.array_equal(*padding))


def _by_channels(trial: Trial) -> list[Operation] | None:
    """An affine function that treats each pixel alike, and alone."""
    shape, bias = trial.shapes[0], _for_each_channel(trial.at_zero)
    if trial.at_zero.shape[:-1] != shape[:-1]:
        return None
    pixels, rows, size = int(np.prod(shape[:-1])), [], 2.0**20
    for start in range(0, shape[-1], pixels):
        units = np.eye(pixels, shape[-1], start, "float32").reshape(shape)
        rows.append(((trial(size * units) - trial.at_zero) / size).reshape(pixels, -1))
    kernel = np.concatenate(rows)[: shape[-1]]
    linear = Linear(ops.matmul, *map(ops.convert_to_tensor, (kernel, bias)))
    if not trial.equals(linear):
        return None
    if (np.count_nonzero(kernel, 0) == 1).all():  # like Keras's turn from RGB to BGR
        picked = np.abs(kernel).argmax(0)
        return [Route(lambda x: ops.take(x, picked, -1)), scale(kernel.sum(0), bias)]
    is_mean = not bias.any() and kernel.min() > 0 and np.ptp(kernel) == 0
    return None if is_mean else [linear]


def _sum(trial: Trial) -> Sum | None:
    """An affine function with no offset, in which each input only adds, or only takes away."""
    subtracted = []
    for place, values in enumerate(trial.drawn(1)):
        inputs = trial.filled(0)
        inputs[place] = np.abs(values) ** 8  # a few large ones, which show a negative weight
        response = trial(*inputs)
        if response.min() < 0 < response.max():
            return None
        subtracted += [place] if response.min() < 0 else []
    return None if trial.at_zero.any() else Sum(trial.function, tuple(subtracted))


def layer_norm(trial: Trial) -> list[Operation] | None:
    """Or either half of it, with any factors and offsets."""
    (x,), y = trial.examples[1]
    if y.shape != x.shape or not np.isfinite(offset := _for_each_channel(trial.at_zero)).all():
        return None
    if trial.equals(centre := centring(x.shape[-1])):
        return [centre]

    def gain(values: np.ndarray) -> np.ndarray:
        """Of each channel, for values whose mean square is the same in each pixel."""
        pixels = tuple(range(values.ndim - 1))
        return ((trial(values) - offset) * values).sum(pixels) / (values**2).sum(pixels)

    centred = x - x.mean(-1, keepdims=True)
    with np.errstate(all="ignore"):
        unit = centred / centred.std(-1, keepdims=True)
        factor, faint = gain(1e4 * unit) * 1e4, gain(1e-3 * unit)
        epsilon = float(np.abs(factor).sum() / np.abs(faint).sum()) ** 2 - 1e-6
    if not np.isfinite(epsilon):
        return None
    rest: list[Operation] = [normaliser(max(epsilon, 1e-12)), scale(factor, offset)]
    for stages in ([centre, *rest], rest):
        if trial.equals(partial(_in_turn, stages)):
            return stages
    return None


def _in_turn(stages: Sequence[Operation], x: Tensor) -> Tensor:
    for stage in stages:
        x = stage(x)
    return x


def recognised(trial: Trial) -> list[Operation] | None:
    """The operations that it is made of, in order. None if that can't be told."""
    is_unary = len(trial.shapes) == 1
    if trial.is_elementwise and trial.is_affine:
        found = scale(_for_each_channel(trial.slope()), _for_each_channel(trial.at_zero))
        if trial.equals(found):  # unless it has a gradient of its own making
            return [found]
    if trial.is_elementwise:
        return [activation(trial)] if usual_activation(trial) or _bends_at_zero(trial) else None
    if _copies(trial):
        return [Route(trial.function)]
    if trial.is_affine:
        by_channels = _by_channels(trial) if is_unary else None
        return by_channels or [_sum(trial) or Affine(trial.function)]
    if is_unary:
        return layer_norm(trial)
    broadcasts = len(trial.shapes) == 2 and all(
        a == b or 1 in (a, b)
        for a, b in zip(*(shape[::-1] for shape in trial.shapes), strict=False)
    )
    return [Product(trial.function)] if broadcasts and trial.equals(ops.multiply) else None
