"""Keras layers as the five kinds of operation that the rules tell apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import activations, ops

from plantbench.explain.attribution.backend import Tensor, never_alone, vjp


@dataclass(frozen=True)
class Operation:
    """As such, one of unknown kind: it has a gradient, and no other rule."""

    function: Callable[..., Tensor]

    def __call__(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)

    def pull(self, inputs: list[Tensor], received: Tensor) -> Sequence[Tensor]:
        """The transposed Jacobian at `inputs`, applied to `received`."""
        return vjp(self, *inputs)[1](received)


class Route(Operation):
    """Each output is a copy of one input, or padding."""


class Join(Route):
    """Concatenation of channels."""

    def pull(self, inputs: list[Tensor], received: Tensor) -> Sequence[Tensor]:
        return ops.split(received, np.cumsum([x.shape[-1] for x in inputs[:-1]]).tolist(), -1)


class Sum(Operation):
    """Linear, with positive weights and no bias."""


class Activation(Operation):
    pass


class Rectifier(Activation):
    pass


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

    def pull(self, inputs: list[Tensor], received: Tensor) -> Sequence[Tensor]:
        if self.turned is None:
            return super().pull(inputs, received)
        return [self.function(received, self.turned)]

    def with_kernel(self, kernel: Tensor) -> "Linear":
        """And no bias."""
        return replace(self, kernel=kernel, bias=None)

    def followed_by(self, scale: "Scale") -> "Linear":
        factor = scale.kernel
        if factor.shape[0] != self.kernel.shape[-1]:  # depthwise: the last two axes are outputs
            factor = ops.reshape(factor, self.kernel.shape[-2:])
        return replace(
            self,
            kernel=self.kernel * factor,
            bias=scale.bias if self.bias is None else scale(self.bias),
        )


class Scale(Linear):
    """A factor and an offset for each channel, like batch norm at inference."""


ROUTES = """Concatenate Cropping2D Dropout Flatten GaussianDropout GaussianNoise GlobalMaxPooling2D
    Identity MaxPooling2D Permute Reshape SpatialDropout2D ZeroPadding2D"""
SUMS = "Add Average AveragePooling2D GlobalAveragePooling2D"
ELEMENTWISE = "ELU LeakyReLU PReLU"
FINAL = (activations.softmax, activations.sigmoid)  # what stands between logits and output


def _activation(function: Callable) -> list[Operation]:
    if function is activations.linear:
        return []
    if function in (activations.softmax, activations.log_softmax):
        return [Operation(function)]  # not elementwise
    rectifies = function in (activations.relu, activations.relu6)
    return [(Rectifier if rectifies else Activation)(function)]


def _scale(layer: Any, shape: tuple) -> Scale:
    if isinstance(layer, keras.layers.BatchNormalization):
        factor = (layer.gamma if layer.scale else 1) / ops.sqrt(
            layer.moving_variance + layer.epsilon
        )
        offset = (layer.beta if layer.center else 0) - layer.moving_mean * factor
    else:  # read off what it does to 0 and 1
        offset, one = (
            ops.ravel(layer(ops.full((1,) * (len(shape) - 1) + shape[-1:], x))) for x in (0.0, 1.0)
        )
        factor = one - offset
    return Scale(ops.multiply, factor, offset, ops.copy)


def _convolution(kernel: Tensor, bias: Tensor | None, **geometry: Any) -> Linear:
    size = tuple(kernel.shape[:2])

    def function(x: Tensor, weights: Tensor) -> Tensor:
        return never_alone(partial(ops.conv, kernel=weights, **geometry), x)

    def turn(weights: Tensor) -> Tensor:
        return ops.swapaxes(ops.flip(weights, (0, 1)), 2, 3)

    keeps_grid = size == (1, 1) or (geometry["padding"] == "same" and size[0] * size[1] % 2)
    known = keeps_grid and set(geometry["strides"]) == {1}
    return Linear(function, kernel, bias, turn if known else None)


def _weighted(layer: Any, kind: str) -> list[Operation]:
    tensor = ops.convert_to_tensor
    bias = tensor(layer.bias) if layer.use_bias else None
    if kind == "Dense":
        return [Linear(ops.matmul, tensor(layer.kernel), bias), *_activation(layer.activation)]
    geometry = {key: getattr(layer, key) for key in ("strides", "padding", "dilation_rate")}
    depthwise = partial(ops.depthwise_conv, **geometry)
    if kind == "SeparableConv2D":
        stages = [
            Linear(depthwise, tensor(layer.depthwise_kernel), None),
            _convolution(tensor(layer.pointwise_kernel), bias, strides=(1, 1), padding="valid"),
        ]
    elif kind == "DepthwiseConv2D":
        stages = [Linear(depthwise, tensor(layer.kernel), bias)]
    elif layer.groups > 1:
        stages = [Linear(partial(ops.conv, **geometry), tensor(layer.kernel), bias)]
    else:
        stages = [_convolution(tensor(layer.kernel), bias, **geometry)]
    return [*stages, *_activation(layer.activation)]


def operations_of(layer: Any, call: Callable[..., Tensor], input_shape: tuple) -> list[Operation]:
    """What a layer does, in order. `call` runs it on its input tensors."""
    made_of = vars(type(layer)).get("stands_for", type(layer))
    kind = made_of.__name__
    # A subclass may compute anything, and channels must come last.
    if made_of is not getattr(keras.layers, kind, None):
        return [Operation(call)]
    if kind.startswith("Random") and kind != "RandomCrop":  # augmentation, for training only
        return []
    axis = np.ravel(getattr(layer, "axis", None) or -1).tolist()
    on_last_axis = axis in ([-1], [len(input_shape) - 1])
    channels_last = getattr(layer, "data_format", "channels_last") == "channels_last"
    if kind in ("Dense", "Conv2D", "DepthwiseConv2D", "SeparableConv2D") and channels_last:
        return _weighted(layer, kind)
    if kind in ("BatchNormalization", "Normalization", "Rescaling") and on_last_axis:
        return [_scale(layer, input_shape)]
    if kind == "Activation":
        return _activation(layer.activation)
    if kind == "Softmax" and on_last_axis:
        return _activation(activations.softmax)
    if kind == "Concatenate" and on_last_axis:
        return [Join(lambda *inputs: ops.concatenate(inputs, -1))]
    if kind == "ReLU":
        return [(Activation if layer.negative_slope else Rectifier)(call)]
    kinds = {Route: ROUTES, Sum: SUMS, Activation: ELEMENTWISE}
    return [next((made for made, names in kinds.items() if kind in names.split()), Operation)(call)]
