"""LRP and deep Taylor: the methods that hand a logit back through the network, by rules."""

from collections.abc import Callable, Sequence

import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from plantbench.errors import InputError
from plantbench.explain.attribution import rules
from plantbench.explain.attribution.backend import Tensor
from plantbench.explain.attribution.network import Network, Rule, one_hot
from plantbench.explain.attribution.operations import (
    INPUT,
    Activation,
    Affine,
    Linear,
    Nodes,
    Normaliser,
    Product,
    Route,
    Scale,
    Sum,
    forward,
)
from plantbench.explain.attribution.stock import advice


def _is_gate(net: Network, place: int, values: dict[int, Tensor]) -> bool:
    """Whether an activation keeps the value at `place` between 0 and 1, whatever the image."""
    chain: Nodes = {}
    while place != INPUT and len((node := net.nodes[place]).inputs) == 1:
        chain, (source,) = {place: node} | chain, node.inputs
        if isinstance(node.operation, Activation):
            extremes = (ops.full_like(values[source], x) for x in (-1e4, 1e4))
            ends = [forward(chain, {source: x})[max(chain)] for x in extremes]
            return all(ops.min(end) >= -1e-6 and ops.max(end) <= 1 + 1e-6 for end in ends)
        if not isinstance(node.operation, Route | Scale | Sum):
            break
        place = source
    return False


def _relevance(
    net: Network,
    images: Tensor,
    targets: Tensor,
    for_linear: Rule,
    signed: bool,
    start: Callable[[Tensor], Tensor] = ops.copy,
) -> Tensor:
    """What the relevance methods share. They differ in the linear layers, and in sums."""

    def rule(
        place: int, inputs: list[Tensor], output: Tensor, relevance: Tensor
    ) -> Sequence[Tensor | None]:
        layer, operation, sources = net.nodes[place]
        match operation:
            case Linear():
                return for_linear(place, inputs, output, relevance)
            case Sum() if signed:
                return rules.in_proportion(operation, inputs, output, relevance)
            case Sum():
                return rules.to_same_sign(operation, inputs, output, relevance)
            case Affine() if signed:
                return for_linear(place, inputs, output, relevance)
            case Route():
                return operation.pull(inputs, relevance)
            case Product():
                return rules.to_signal(
                    inputs, [_is_gate(net, s, values) for s in sources], relevance
                )
            case Activation() | Normaliser():
                return [relevance]
        raise InputError(
            f"There is no relevance rule for {layer.name!r}, a {type(layer).__name__}."
            + advice(layer)
        )

    values = net.forward(images)
    logits = values[net.output]
    return net.backward(values, start(logits) * one_hot(logits, targets), rule)


def lrp_epsilon(net: Network, images: Tensor, targets: Tensor, *, epsilon: float = 0.1) -> Tensor:
    def rule(place: int, inputs: list[Tensor], output: Tensor, relevance: Tensor) -> list[Tensor]:
        operation = net.nodes[place].operation
        return rules.in_proportion(operation, inputs, output, relevance, float(epsilon))

    return _relevance(net, images, targets, rule, signed=True)


def lrp_z(net: Network, images: Tensor, targets: Tensor) -> Tensor:
    return lrp_epsilon(net, images, targets, epsilon=0)


def lrp_alpha1_beta0(net: Network, images: Tensor, targets: Tensor) -> Tensor:
    def rule(place: int, inputs: list[Tensor], output: Tensor, relevance: Tensor) -> list[Tensor]:
        linear = net.linear(place)
        # Where a unit is below zero, a negative bias could cancel the sum that it is divided by.
        bias = linear.bias
        if bias is not None:
            bias = ops.where(output > 0, bias, ops.relu(bias))
        return rules.to_excitatory(linear, inputs[0], bias, relevance)

    return _relevance(net, images, targets, rule, signed=False)


def deep_taylor(
    net: Network,
    images: Tensor,
    targets: Tensor,
    *,
    bounds: tuple[ArrayLike, ArrayLike] | None = None,
) -> Tensor:
    """`bounds` are the least and the greatest possible pixel. A negative logit has no relevance."""
    limits: dict[int, list[Tensor]] = {}
    if bounds is not None:
        limits[INPUT] = [ops.zeros_like(images[:1]) + np.asarray(b, "float32") for b in bounds]
        if ops.any(images < limits[INPUT][0]) or ops.any(images > limits[INPUT][1]):
            raise InputError(f"Some pixels lie outside the bounds {bounds}.")
    for place, (_, operation, inputs) in net.nodes.items():  # through padding and rescaling
        if isinstance(operation, Route | Scale) and all(source in limits for source in inputs):
            ends = [operation(*each) for each in zip(*(limits[s] for s in inputs), strict=True)]
            limits[place] = [ops.minimum(*ends), ops.maximum(*ends)]

    def rule(place: int, inputs: list[Tensor], _: Tensor, relevance: Tensor) -> list[Tensor]:
        linear, source = net.linear(place), net.nodes[place].inputs[0]
        if isinstance(linear, Scale):
            return [relevance]  # it has one input, and biases take nothing
        if source in limits:
            low, high = limits[source]
            return rules.within_bounds(linear, inputs[0], low, high, relevance)
        return rules.to_excitatory(linear, inputs[0], None, relevance)

    return _relevance(net, images, targets, rule, signed=False, start=ops.relu)
