"""The methods. Each takes the network, a batch of images and their target classes."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from plantbench.errors import InputError
from plantbench.explain.attribution import relevance
from plantbench.explain.attribution.backend import Tensor
from plantbench.explain.attribution.network import Network, one_hot
from plantbench.explain.attribution.operations import Operation, Rectifier
from plantbench.explain.attribution.stock import advice
from plantbench.explain.requests import PATH_STEPS, incomplete
from plantbench.plumbing.devices import gpu_available

BATCH = 32 if gpu_available() else 8


def _gradient(net: Network, images: Tensor, targets: Tensor) -> Tensor:
    values = net.forward(images)
    return net.backward(values, one_hot(values[net.output], targets))


def gradient(net: Network, images: Tensor, targets: Tensor) -> Tensor:
    return net.as_graph(_gradient)(images, targets)


def input_x_gradient(net: Network, images: Tensor, targets: Tensor) -> Tensor:
    return images * gradient(net, images, targets)


def _guided_gradient(net: Network, images: Tensor, targets: Tensor) -> Tensor:
    def rule(
        place: int, inputs: list[Tensor], _: Tensor, received: Tensor
    ) -> Sequence[Tensor | None]:
        layer, operation, _ = net.nodes[place]
        if type(operation) is Operation:
            raise InputError(
                f"Guided backprop can't tell whether {layer.name!r}, a {type(layer).__name__}, "
                "holds a rectifier." + advice(layer)
            )
        guided = ops.relu(received) if isinstance(operation, Rectifier) else received
        return operation.pull(inputs, guided)

    values = net.forward(images)
    return net.backward(values, one_hot(values[net.output], targets), rule)


def guided_backprop(net: Network, images: Tensor, targets: Tensor) -> Tensor:
    if not any(type(node.operation) in (Rectifier, Operation) for node in net.nodes.values()):
        raise InputError("With no ReLU or its like, guided backprop would be the plain gradient.")
    return net.as_graph(_guided_gradient)(images, targets)


def grad_cam(net: Network, images: Tensor, targets: Tensor, *, layer: str | None = None) -> Tensor:
    """At the output of `layer`, or else the last that is still an image. Never negative."""
    return net.as_graph(_class_activation, layer)(images, targets)


def _class_activation(net: Network, images: Tensor, targets: Tensor, layer: str | None) -> Tensor:
    values = net.forward(images)
    spatial = [p for p in net.nodes if len(values[p].shape) == 4 and max(values[p].shape[1:3]) > 1]
    if not (chosen := [p for p in spatial if layer is None or p == net.named.get(layer)]):
        raise InputError(f"Grad-CAM finds no feature map{f' named {layer!r}' if layer else ''}.")
    start = one_hot(values[net.output], targets)
    importance = ops.mean(net.backward(values, start, until=chosen[-1]), (1, 2), keepdims=True)
    coarse = ops.relu(ops.sum(importance * values[chosen[-1]], -1, keepdims=True))
    return ops.image.resize(coarse, images.shape[1:3]) * ops.ones_like(images) / images.shape[-1]


def _weighted_gradients(
    net: Network, target: int, image: np.ndarray, weights: np.ndarray, moves: Iterator[Tensor]
) -> np.ndarray:
    """Σ weight · gradient(image + move). In batches, so that memory doesn't grow with the count."""
    total: Any = 0
    for part, move in zip(in_batches(weights), moves, strict=True):
        slopes = gradient(net, ops.add(image, move), np.full(len(part), target, "int32"))
        total += ops.tensordot(part, slopes, 1)
    return ops.convert_to_numpy(total)


def in_batches(values: np.ndarray) -> list[np.ndarray]:
    return np.split(np.asarray(values, "float32"), range(BATCH, len(values), BATCH))


def _classes(logits: Tensor, targets: Tensor) -> np.ndarray:
    return ops.convert_to_numpy(one_hot(logits, targets)).argmax(1)


def smoothgrad(
    net: Network,
    images: Tensor,
    targets: Tensor,
    *,
    samples: int = 64,
    noise: float = 0.1,
    seed: int = 0,
) -> Tensor:
    """`noise` is a share of each image's range. All images get the same draws."""

    def mean(image: np.ndarray, target: int) -> np.ndarray:
        rng, deviation = np.random.default_rng(seed), np.float32(noise * np.ptp(image))
        weights = np.full(samples, 1 / samples)
        shapes = ((len(part), *image.shape) for part in in_batches(weights))
        moves = (deviation * rng.standard_normal(shape, "float32") for shape in shapes)
        return _weighted_gradients(net, target, image, weights, moves)

    classes = _classes(net.logits(images), targets)
    return np.array(list(map(mean, ops.convert_to_numpy(images), classes)))


def integrated_gradients(
    net: Network,
    images: Tensor,
    targets: Tensor,
    *,
    baseline: ArrayLike = 0,
    steps: int | None = None,
    tolerance: float = 0.01,
) -> Tensor:
    """By default the `steps` double until a map sums to its logit's rise.

    A network answers to contrast by ratios, so nearly all that changes does so close to the
    baseline. The rule is therefore the trapezoid's in t, where the image's share is t³.
    """
    start = np.broadcast_to(np.asarray(baseline, "float32"), images.shape[1:])
    ends = ops.convert_to_numpy(net.logits(ops.concatenate([images, start[None]])))
    classes = _classes(ends[:-1], targets)
    rises = ends[range(len(classes)), classes] - ends[-1, classes]

    def integral(path: np.ndarray, target: int, rise: float) -> np.ndarray:
        total, total_weight, done = np.zeros_like(path), 0.0, np.empty(0)
        for count in [steps] if steps else PATH_STEPS:
            t = np.setdiff1d(np.arange(1, count + 1) / count, done)  # a doubling keeps the old ones
            weights, done = np.where(t == 1, 0.5, t**2), np.r_[done, t]
            moves = (ops.tensordot(part, path, 0) for part in in_batches(t**3))  # on the device
            total += _weighted_gradients(net, target, start, weights, moves)
            total_weight += weights.sum()
            shares = path * total / total_weight
            if (error := abs(shares.sum() - rise)) <= tolerance * abs(rise) or steps:
                return shares
        warnings.warn(incomplete(count, rise, error), stacklevel=1)
        return shares

    paths = ops.convert_to_numpy(images) - start
    return np.array([integral(*each) for each in zip(paths, classes, rises, strict=True)])


METHODS: dict[str, Callable[..., Tensor]] = {
    "gradient": gradient,
    "input_x_gradient": input_x_gradient,
    "guided_backprop": guided_backprop,
    "smoothgrad": smoothgrad,
    "integrated_gradients": integrated_gradients,
    "deep_taylor": relevance.deep_taylor,
    "lrp_z": relevance.lrp_z,
    "lrp_epsilon": relevance.lrp_epsilon,
    "lrp_alpha1_beta0": relevance.lrp_alpha1_beta0,
    "grad_cam": grad_cam,
}
