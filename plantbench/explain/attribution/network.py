"""A list of operations from images to logits, and the way back."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import cast

from keras import ops

from plantbench.explain.attribution.backend import Tensor, compiled
from plantbench.explain.attribution.operations import INPUT, Linear, Nodes, forward
from plantbench.explain.attribution.simplify import negated

LARGEST = -1  # as a target: the class with the largest logit, which then costs no pass of its own
# From a node's place, its inputs, its output and what has reached that, to each input's share.
Rule = Callable[[int, list[Tensor], Tensor, Tensor], Sequence[Tensor | None]]


def one_hot(logits: Tensor, targets: Tensor) -> Tensor:
    return ops.one_hot(
        ops.where(targets == LARGEST, ops.argmax(logits, -1), targets), logits.shape[1]
    )


def _output(net: "Network", images: Tensor) -> Tensor:
    return net.forward(images)[net.output]


class Network:
    """`named` has the place of each layer's output, where those are kept apart."""

    def __init__(self, nodes: Nodes, output: int, named: dict[str, int] | None = None) -> None:
        self.nodes, self.output, self.named = nodes, output, named or {}
        self._graphs: dict[Hashable, Callable[..., Tensor]] = {}

    def linear(self, place: int) -> Linear:
        return cast(Linear, self.nodes[place].operation)

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        return forward(self.nodes, {INPUT: images})

    def logits(self, images: Tensor) -> Tensor:
        return self.as_graph(_output)(images)

    @cached_property
    def negated(self) -> "Network":
        return Network(*negated(self.nodes, self.output), self.named)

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
                    if share is not None:
                        reached[source] = reached[source] + share if source in reached else share
        return reached[until] if until in reached else ops.zeros_like(values[until])

    def as_graph(
        self, function: Callable[..., Tensor], *options: Hashable
    ) -> Callable[..., Tensor]:
        """`function(self, *tensors, *options)`, compiled on first use.

        It can't branch on values.
        """
        if (key := (function, *options)) not in self._graphs:
            self._graphs[key] = compiled(lambda *tensors: function(self, *tensors, *options))
        return self._graphs[key]
