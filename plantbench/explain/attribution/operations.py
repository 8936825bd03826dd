"""The kinds of operation that the rules tell apart, and a network as a list of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from plantbench.explain.attribution.backend import Tensor, is_float, vjp

INPUT = -1  # the images' place among the nodes


@dataclass(frozen=True)
class Operation:
    """As such, one of unknown kind: it has a gradient, and no other rule."""

    function: Callable[..., Tensor]

    def __call__(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)

    def pull(self, inputs: list[Tensor], received: Tensor) -> Sequence[Tensor | None]:
        """The transposed Jacobian at `inputs`, applied to `received`. None for a mask or index."""
        places = [i for i, x in enumerate(inputs) if is_float(x)]

        def of_numbers(*numbers: Tensor) -> Tensor:
            return self(
                *(dict(enumerate(inputs)) | dict(zip(places, numbers, strict=True))).values()
            )

        pulled = vjp(of_numbers, *(inputs[i] for i in places))[1](received) if places else ()
        shares = dict(zip(places, pulled, strict=True))
        return [shares.get(i) for i in range(len(inputs))]


class Smooth(Operation):
    """One of Keras's own, like attention, in which no rectifier can hide."""


class Route(Operation):
    """Each output is a copy of one input, or padding."""


class Join(Route):
    """Concatenation of channels."""

    def pull(self, inputs: list[Tensor], received: Tensor) -> Sequence[Tensor]:
        return ops.split(received, np.cumsum([x.shape[-1] for x in inputs[:-1]]).tolist(), -1)


@dataclass(frozen=True)
class Sum(Operation):
    """Linear, with no bias, and with weights that are positive but for the `subtracted` inputs."""

    subtracted: tuple[int, ...] = ()


class Affine(Operation):
    """Linear, with weights that can't be got at."""


class Product(Operation):
    """Of two tensors."""


class Activation(Operation):
    """Each output depends on its own input alone."""


class Rectifier(Activation):
    """It passes what is positive, and holds back what is negative."""


class Normaliser(Operation):
    """Division by the root mean square of the channels."""


@dataclass(frozen=True)
class Linear(Operation):
    """`function(x, kernel) + bias`."""

    kernel: Tensor
    bias: Tensor | None
    # To the kernel with which `function` is the transposed map, where there is one. A tape would
    # repeat the forward pass, and find the kernel's gradient too.
    turn: Callable[[Tensor], Tensor] | None = None
    turned: Tensor | None = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "turned", self.turn and self.turn(self.kernel))

    def __call__(self, *inputs: Tensor) -> Tensor:
        weighted = self.function(*inputs, self.kernel)
        return weighted if self.bias is None else weighted + self.bias

    def pull(self, inputs: list[Tensor], received: Tensor) -> Sequence[Tensor | None]:
        if self.turned is None:
            return super().pull(inputs, received)
        return [self.function(received, self.turned)]

    def with_kernel(self, kernel: Tensor) -> "Linear":
        """And no bias."""
        return replace(self, kernel=kernel, bias=None)

    def followed_by(self, scale: "Scale") -> "Linear":
        """The scale's factor must be the same all over the image."""
        factor = scale.kernel
        if len(self.kernel.shape) == 4 and factor.shape[0] not in (1, self.kernel.shape[-1]):
            factor = ops.reshape(factor, self.kernel.shape[-2:])  # depthwise: both are outputs
        return replace(
            self,
            kernel=self.kernel * factor,
            bias=scale.bias if self.bias is None else scale(self.bias),
        )


class Scale(Linear):
    """A factor and an offset for each channel, like batch norm at inference, or for each value."""


def scale(factor: Any, offset: Any) -> Scale:
    factor, offset = (ops.convert_to_tensor(np.atleast_1d(x), "float32") for x in (factor, offset))
    return Scale(ops.multiply, factor, offset, ops.copy)


def centring(channels: int) -> Linear:
    """Taking the channels' mean away."""
    kernel = ops.convert_to_tensor(np.eye(channels, dtype="float32") - 1 / channels)
    return Linear(ops.matmul, kernel, None, ops.transpose)


def normaliser(epsilon: float) -> Normaliser:
    return Normaliser(lambda x: x * ops.rsqrt(ops.mean(x * x, -1, keepdims=True) + epsilon))


class Node(NamedTuple):
    layer: Any  # the model's own, for messages
    operation: Operation
    inputs: list[int]


Nodes = dict[int, Node]  # by place; each comes after its inputs


def forward(nodes: Nodes, values: dict[int, Tensor]) -> dict[int, Tensor]:
    """The given `values`, and those of the nodes."""
    values = dict(values)
    for place, node in nodes.items():
        values[place] = node.operation(*(values[source] for source in node.inputs))
    return values
