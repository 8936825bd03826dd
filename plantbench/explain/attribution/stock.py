"""Keras's own layers as operations, read off their settings and weights."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import keras
import numpy as np
from keras import activations, ops

from plantbench.explain.attribution.backend import Tensor, in_float32, never_alone
from plantbench.explain.attribution.operations import (
    Join,
    Linear,
    Operation,
    Rectifier,
    Route,
    Scale,
    Smooth,
    Sum,
    centring,
    normaliser,
    scale,
)
from plantbench.explain.attribution.recognise import Trial, activation

IDLE = """ActivityRegularization AlphaDropout Dropout GaussianDropout GaussianNoise Identity
    SpatialDropout2D"""
ROUTES = """Concatenate Cropping2D Flatten GlobalMaxPooling2D MaxPooling2D Permute Reshape
    ZeroPadding2D"""
SUMS = "Add Average AveragePooling2D GlobalAveragePooling2D"
RECTIFIERS = "ELU LeakyReLU PReLU ReLU"
WEIGHTED = ("Dense", "Conv2D", "DepthwiseConv2D", "SeparableConv2D")


def stock_kind(layer: Any) -> str:
    """Its class's name, if it is one of Keras's own. A subclass or Lambda may do anything."""
    made_of = vars(type(layer)).get("stands_for", type(layer))
    is_stock = made_of is getattr(keras.layers, made_of.__name__, None)
    return made_of.__name__ if is_stock and made_of is not keras.layers.Lambda else ""


def advice(layer: Any) -> str:
    """To follow a refusal of it."""
    is_own = isinstance(layer, keras.Layer) and not stock_kind(layer)
    return " Code that uses only keras.ops and layers can be read step by step." if is_own else ""


def _numbers(weight: Any) -> np.ndarray:
    return np.asarray(ops.convert_to_numpy(weight), "float32")


def _tensor(weight: Any) -> Tensor:
    return in_float32(ops.convert_to_tensor(weight))


def _activation(function: Callable) -> list[Operation]:
    if function is activations.linear:
        return []
    if function in (activations.relu, activations.relu6):
        return [Rectifier(function)]
    if getattr(function, "__module__", "").startswith("keras.src.activations"):
        return [_own_activation(function)]
    return [Operation(lambda x: in_float32(function(x)))]


@cache
def _own_activation(function: Callable) -> Operation:
    """One of Keras's, which is the same at any size and so is tried only once."""
    trial = Trial(function, [(2, 8)])
    return activation(trial) if trial.is_elementwise else Smooth(function)


def _scale(layer: Any, kind: str) -> Scale:
    if kind == "Rescaling":
        return scale(layer.scale, layer.offset)
    if kind == "Normalization":
        mean = _numbers(layer.mean).ravel()
        deviation = np.maximum(np.sqrt(_numbers(layer.variance).ravel()), keras.config.epsilon())
        return scale(deviation, mean) if layer.invert else scale(1 / deviation, -mean / deviation)
    factor = _numbers(layer.gamma) if layer.scale else 1
    factor = factor / np.sqrt(_numbers(layer.moving_variance) + np.float32(layer.epsilon))
    offset = (_numbers(layer.beta) if layer.center else 0) - _numbers(layer.moving_mean) * factor
    return scale(factor, offset)


def _layer_norm(layer: Any, channels: int) -> list[Operation]:
    factor = 1 if layer.gamma is None else _numbers(layer.gamma)
    offset = 0 if layer.beta is None else _numbers(layer.beta)
    return [centring(channels), normaliser(layer.epsilon), scale(factor, offset)]


def _convolution(kernel: Tensor, bias: Tensor | None, channels: int, **geometry: Any) -> Linear:
    size = tuple(kernel.shape[:2])
    if kernel.shape[2] == 1 < channels:  # a group for each channel
        kernel = ops.reshape(kernel, (*size, channels, -1))
        return Linear(partial(ops.depthwise_conv, **geometry), kernel, bias)

    def function(x: Tensor, weights: Tensor) -> Tensor:
        return never_alone(partial(ops.conv, kernel=weights, **geometry), x)

    def turn(weights: Tensor) -> Tensor:
        return ops.swapaxes(ops.flip(weights, (0, 1)), 2, 3)

    keeps_grid = size == (1, 1) or (geometry["padding"] == "same" and size[0] * size[1] % 2)
    known = keeps_grid and set(np.ravel(geometry["strides"])) == {1} and kernel.shape[2] == channels
    return Linear(function, kernel, bias, turn if known else None)


def _geometry(layer: Any) -> dict[str, Any]:
    return {key: getattr(layer, key) for key in ("strides", "padding", "dilation_rate")}


def _weighted(layer: Any, kind: str, channels: int) -> list[Operation]:
    bias = _tensor(layer.bias) if layer.use_bias else None
    if kind == "Dense":
        stages = [Linear(ops.matmul, _tensor(layer.kernel), bias)]
    elif kind == "Conv2D":
        stages = [_convolution(_tensor(layer.kernel), bias, channels, **_geometry(layer))]
    elif kind == "DepthwiseConv2D":
        stages = [
            Linear(partial(ops.depthwise_conv, **_geometry(layer)), _tensor(layer.kernel), bias)
        ]
    else:
        first, second = _tensor(layer.depthwise_kernel), _tensor(layer.pointwise_kernel)
        stages = [
            Linear(partial(ops.depthwise_conv, **_geometry(layer)), first, None),
            _convolution(second, bias, second.shape[2], strides=1, padding="valid"),
        ]
    return [*stages, *_activation(layer.activation)]


def _of_function(node: Any) -> list[Operation] | None:
    """For `keras.ops.conv` and its like, whose kernel no trial could read off, and for casts."""
    function, arguments = node.operation, [*node.arguments.args, *node.arguments.kwargs.values()]
    kind = type(function).__name__
    if kind == "Cast" and all("float" in x.dtype for x in (*node.input_tensors, *node.outputs)):
        return []
    is_conv = kind in ("Conv", "DepthwiseConv") and function.data_format == "channels_last"
    if not is_conv or len(node.input_tensors) > 1 or len(arguments[1].shape) != 4:
        return None
    kernel, channels = _tensor(arguments[1]), node.input_tensors[0].shape[-1]
    if kind == "Conv":
        return [_convolution(kernel, None, channels, **_geometry(function))]
    return [Linear(partial(ops.depthwise_conv, **_geometry(function)), kernel, None)]


def _unactivated(layer: Any, call: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    own = layer.activation
    object.__setattr__(layer, "activation", activations.linear)
    try:
        return call(*inputs)
    finally:
        object.__setattr__(layer, "activation", own)


def operations_of(node: Any, call: Callable[..., Tensor]) -> list[Operation] | None:
    """What a node of a Keras graph does, in order; None if that must be found out by trial.

    `call` runs it on its input tensors.
    """
    layer, shape = node.operation, node.input_tensors[0].shape
    if not isinstance(layer, keras.Layer):
        return [Smooth(call)] if (known := _of_function(node)) is None else known
    kind, axis = stock_kind(layer), np.ravel(getattr(layer, "axis", None) or -1).tolist()
    on_last_axis = axis in ([-1], [len(shape) - 1])
    channels_last = getattr(layer, "data_format", "channels_last") == "channels_last"
    if kind in IDLE.split() or (kind.startswith("Random") and kind != "RandomCrop"):
        return []  # they act only in training
    if kind in WEIGHTED and channels_last and not layer.quantization_mode:
        return _weighted(layer, kind, shape[-1])
    if kind in ("BatchNormalization", "Normalization", "Rescaling") and on_last_axis:
        return [_scale(layer, kind)]
    if kind == "LayerNormalization" and on_last_axis and not layer.rms_scaling:
        return _layer_norm(layer, shape[-1])
    if kind == "Activation":
        return _activation(layer.activation)
    if kind == "Concatenate" and on_last_axis:
        return [Join(lambda *inputs: ops.concatenate(inputs, -1))]
    if kind.endswith("Dense") or re.fullmatch(r"\w*Conv\dD\w*", kind):
        return [Smooth(partial(_unactivated, layer, call)), *_activation(layer.activation)]
    kinds = {Route: ROUTES, Sum: SUMS, Rectifier: RECTIFIERS}
    if made := next((made for made, names in kinds.items() if kind in names.split()), None):
        return [made(call)]
    # Wrappers and recurrent layers may hold anything.
    inner = [each for each in layer._flatten_layers() if each is not layer]
    held = [getattr(each, "activation", activations.linear) for each in (layer, *inner)]
    may_rectify = any(type(o) in (Rectifier, Operation) for each in held for o in _activation(each))
    return [Smooth(call)] if kind and not may_rectify and all(map(stock_kind, inner)) else None
