"""A Keras model as a flat list of operations, from images to logits, and the way back."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import keras

from plantbench.errors import InputError
from plantbench.explain.attribution.backend import Tensor, compiled
from plantbench.explain.attribution.operations import (
    FINAL,
    Linear,
    Operation,
    Scale,
    operations_of,
)

INPUT = -1  # the images' place among the nodes


class Node(NamedTuple):
    layer: Any
    operation: Operation
    inputs: list[int]


# From a node's place, its inputs, its output and what has reached that, to each input's share.
Rule = Callable[[int, list[Tensor], Tensor, Tensor], Sequence[Tensor]]


def _call(node: Any, *inputs: Tensor) -> Tensor:
    args, kwargs = node.arguments.fill_in(
        dict(zip(map(id, node.input_tensors), inputs, strict=True))
    )
    kwargs.pop("training", None)  # explanations are of inference
    return node.operation(*args, **kwargs)


def _flatten(model: keras.Model, inputs: list[int], nodes: list[Node]) -> list[int]:
    """Append the model's operations, nested models' too. Returns the places of its outputs."""
    # Keras has no public way to walk a model's graph.
    graph = getattr(model, "_functional", None) or model
    if not hasattr(graph, "_nodes_by_depth"):
        raise InputError(
            f"{model.name!r} must be a functional model, or a sequential one that is built."
        )
    place = dict(zip(map(id, graph.inputs), inputs, strict=True))
    for _, level in sorted(graph._nodes_by_depth.items(), reverse=True):
        for node in (node for node in level if not node.is_input):
            layer, sources = node.operation, [place[id(each)] for each in node.input_tensors]
            if isinstance(layer, keras.Sequential) or hasattr(layer, "_nodes_by_depth"):
                sources = _flatten(layer, sources, nodes)
            elif len(node.outputs) > 1:
                raise InputError(
                    f"The layer {layer.name!r} has several outputs, which isn't supported."
                )
            else:
                for operation in operations_of(
                    layer, partial(_call, node), node.input_tensors[0].shape
                ):
                    nodes.append(Node(layer, operation, sources))
                    sources = [len(nodes) - 1]
            place.update(zip(map(id, node.outputs), sources, strict=True))
    return [place[id(each)] for each in graph.outputs]


def _output(net: "Network", images: Tensor) -> Tensor:
    return net.forward(images)[net.output]


class Network:
    """A final softmax or sigmoid is left off, and batch norm joins a linear layer before it."""

    def __init__(self, model: keras.Model) -> None:
        self._graphs: dict[Hashable, Callable[..., Tensor]] = {}
        found: list[Node] = []
        inputs = len(getattr(model, "inputs", ()))
        if inputs > 1 or len(ends := _flatten(model, [INPUT], found)) > 1:
            raise InputError(f"{model.name!r} must have one input and one output.")
        self.nodes, self.output = dict(enumerate(found)), ends[0]
        if self.nodes[self.output].operation.function in FINAL:
            self.output = self.nodes.pop(self.output).inputs[0]
        readers = Counter(source for node in self.nodes.values() for source in node.inputs)
        for place, (layer, scale, (source, *_)) in list(self.nodes.items()):
            follows_linear = source != INPUT and isinstance(self.nodes[source].operation, Linear)
            if isinstance(scale, Scale) and follows_linear and readers[source] == 1:
                merged = self.linear(source).followed_by(scale)
                self.nodes[place] = Node(layer, merged, self.nodes.pop(source).inputs)

    def linear(self, place: int) -> Linear:
        return cast(Linear, self.nodes[place].operation)

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        values = {INPUT: images}
        for place, node in self.nodes.items():
            values[place] = node.operation(*(values[source] for source in node.inputs))
        return values

    def logits(self, images: Tensor) -> Tensor:
        return self.as_graph(_output)(images)

    def backward(
        self, values: dict[int, Tensor], start: Tensor, rule: Rule | None = None, until: int = INPUT
    ) -> Tensor:
        """Pass `start` from the logits back to the output of the node at `until`.

        With no `rule`, that gives the gradient.
        """
        reached = {self.output: start}
        for place, node in reversed(self.nodes.items()):
            if place > until and place in reached:
                inputs = [values[source] for source in node.inputs]
                received = reached.pop(place)
                if rule is None:
                    shares = node.operation.pull(inputs, received)
                else:
                    shares = rule(place, inputs, values[place], received)
                for source, share in zip(node.inputs, shares, strict=True):
                    reached[source] = reached[source] + share if source in reached else share
        return reached[until]

    def as_graph(
        self, function: Callable[..., Tensor], *options: Hashable
    ) -> Callable[..., Tensor]:
        """`function(self, *tensors, *options)`, compiled on first use.

        It can't branch on values.
        """
        if (key := (function, *options)) not in self._graphs:
            self._graphs[key] = compiled(lambda *tensors: function(self, *tensors, *options))
        return self._graphs[key]
