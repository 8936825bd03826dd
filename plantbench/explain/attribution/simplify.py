"""One form for each computation, so that the rules give one map however a network is written."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np
from keras import activations, ops

from plantbench.errors import InputError
from plantbench.explain.attribution.backend import Tensor, is_float
from plantbench.explain.attribution.flatten import Flattened
from plantbench.explain.attribution.operations import (
    INPUT,
    Activation,
    Linear,
    Node,
    Nodes,
    Operation,
    Rectifier,
    Route,
    Scale,
    Smooth,
    Sum,
    forward,
    scale,
)
from plantbench.explain.attribution.recognise import (
    Trial,
    activation,
    layer_norm,
    recognised,
    usual_activation,
)
from plantbench.explain.attribution.stock import advice

LARGEST_REGION = 40  # operations that together may be one


def _flat(x: Tensor) -> Tensor:
    return ops.reshape(x, (-1, int(np.prod(x.shape[1:]))))


def _both_classes(z: Tensor) -> Tensor:
    return ops.sigmoid(ops.concatenate([-z, z], -1))


ENDINGS = [activations.softmax, activations.log_softmax]
ENDINGS_OF_ONE = [activations.sigmoid, activations.log_sigmoid, _both_classes]


def needed(nodes: Nodes, output: int) -> Nodes:
    wanted = {output}
    for place, node in reversed(nodes.items()):
        wanted.update(node.inputs if place in wanted else ())
    return {place: node for place, node in nodes.items() if place in wanted}


def _is_unknown(node: Node) -> bool:
    return type(node.operation) in (Operation, Smooth)


def _may_squash(node: Node) -> bool:
    return _is_unknown(node) or type(node.operation) is Activation or len(node.inputs) > 1


class Simplified:
    """From images to logits: a last softmax or sigmoid is left off."""

    def __init__(self, flat: Flattened, shape: tuple[int, ...]) -> None:
        self.nodes, self.output = needed(flat.nodes, flat.output), flat.output
        self._written, self._shape = self.nodes.copy(), shape
        self.is_one_sigmoid = self.was_tried = False
        self.ending: Callable[[Tensor], Tensor] | None = None
        self._refuse_fickle_outputs()
        self._leave_ending_off()
        self.nodes = needed(self.nodes, self.output)
        self.as_written = self.nodes.copy()
        for place in sorted(self.as_written, reverse=True):
            if place in self.nodes and self._join_region(place):
                self.nodes = needed(dict(sorted(self.nodes.items())), self.output)
        for place, node in list(self.nodes.items()):
            if _is_unknown(node) and (trial := self._trial(node.operation, node.inputs, place)):
                stages = recognised(trial)
                if not stages and isinstance(node.operation, Smooth) and trial.is_elementwise:
                    stages = [activation(trial)]  # one of Keras's, like clip
                self._replace(place, stages, node.inputs)
        self.nodes = dict(sorted(self.nodes.items()))
        self._fold_paddings()
        self._fold_scales()

    @cached_property
    def _shapes(self) -> dict[int, tuple[int, ...] | None]:
        """Of each value for two images; None for one that isn't numbers."""
        values = forward(self._written, {INPUT: ops.ones((2, *self._shape))})
        return {place: tuple(x.shape) if is_float(x) else None for place, x in values.items()}

    def _trial(self, function: Callable[..., Tensor], inputs: list[int], end: int) -> Trial | None:
        shapes = [self._shapes[place] for place in inputs]
        if not all([*shapes, self._shapes[end]]):
            return None
        return Trial(function, [shape for shape in shapes if shape])

    def _replace(self, place: int, stages: Sequence[Operation] | None, inputs: list[int]) -> bool:
        """The last stage keeps the place, and the others take the free ones before it."""
        for number, stage in enumerate(stages or (), place - len(stages or ()) + 1):
            self.nodes[number] = Node(self.as_written[place].layer, stage, inputs)
            inputs, self.was_tried = [number], True
        return bool(stages)

    def _regions(self, end: int, belongs: Callable[[Node], bool]) -> Iterator[tuple[int, Nodes]]:
        """Ever larger sets of nodes that compute the one at `end` from a single earlier value."""
        frontier, region = {end}, dict[int, Node]()
        while (place := max(frontier)) != INPUT and len(region) < LARGEST_REGION:
            if not belongs(node := self.nodes[place]):
                return
            region = {place: node} | region
            frontier = frontier - {place} | set(node.inputs)
            if len(frontier) == 1:
                yield max(frontier), region

    def _region_trial(self, start: int, region: Nodes) -> Trial | None:
        end = max(region)
        return self._trial(lambda x: forward(region, {start: x})[end], [start], end)

    def _whole(self) -> Trial:
        return Trial(lambda x: forward(self.nodes, {INPUT: x})[self.output], [(2, *self._shape)])

    def _refuse_fickle_outputs(self) -> None:
        """An image's outputs must be the same each time, and beside any other image."""
        kinds = {type(node.operation) for node in self.nodes.values()}
        if not kinds & {Operation, Smooth}:
            return
        whole = self._whole()
        (images,) = map(np.abs, whole.drawn(1))
        first = whole(images)
        for _ in range(16 if Operation in kinds else 0):  # a coin may fall alike several times
            if not np.allclose(whole(images), first, 1e-5, 0, equal_nan=True):
                raise InputError("The model is random even at inference, so it has no one map.")
        images[1] *= 100
        if np.abs(whole(images)[0] - first[0]).max() > 1e-3 * np.abs(first[0]).max():
            raise InputError(
                "The model's outputs for an image depend on the rest of its batch. Does it take a "
                "mean or a maximum with no axis?"
            )

    def _leave_ending_off(self) -> None:
        def has_no_weights(node: Node) -> bool:
            return isinstance(node.operation, Scale) or not isinstance(node.operation, Linear)

        regions = list(self._regions(self.output, has_no_weights))
        last = self.nodes.get(self.output)
        if not last or not any(
            map(_may_squash, [last, *(regions[-1][1].values() if regions else ())])
        ):
            return
        for start, region in reversed(regions):
            if not (trial := self._region_trial(start, region)):
                continue
            units = np.prod(trial.shapes[0][1:])
            for ending in ENDINGS_OF_ONE if units == 1 else [*ENDINGS, *ENDINGS_OF_ONE[:2]]:
                if trial.equals(partial(lambda f, x: f(_flat(x)), ending), slice(2)):
                    self.is_one_sigmoid, layer = bool(units == 1), region[self.output].layer
                    self.ending = ending
                    if len(trial.shapes[0]) > 2:
                        self.nodes[self.output] = Node(layer, Route(_flat), [start])
                        self._shapes[self.output] = (2, int(units))
                    else:
                        self.output = start
                    return
        self._refuse_probabilities(last)

    def _refuse_probabilities(self, last: Node) -> None:
        whole = self._whole()
        outputs = np.concatenate([whole(*whole.drawn(size)) for size in (1, 100, 1e4)])
        are_shares = outputs.shape[1] > 1 and any(
            values.min() >= 0 and np.ptp(values.sum(1)) < 0.01 * values.sum(1).min()
            for values in (outputs, np.exp(outputs) if outputs.max() <= 0 else outputs)
        )
        is_squashed = outputs.min() >= 0 and outputs.max() <= 1 and outputs.max() > 0.01
        if (are_shares and np.ptp(outputs, axis=0).any()) or (
            is_squashed and not isinstance(last.operation, Rectifier)
        ):
            raise InputError(
                f"{last.layer.name!r} seems to give probabilities, but not as a softmax or a "
                "sigmoid of one layer's outputs. Give a model that ends with its logits."
                + advice(last.layer)
            )

    def _join_region(self, end: int) -> bool:
        """Operations that together are an activation or a layer norm become that."""

        def belongs(node: Node) -> bool:
            if isinstance(node.operation, Scale):
                return type(node.layer).__name__ == "Rescaling"
            is_pooling = isinstance(node.operation, Route | Sum) and len(node.inputs) == 1
            return not (is_pooling or isinstance(node.operation, Linear))

        joins = len(self.nodes[end].inputs) > 1
        regions = [each for each in self._regions(end, belongs) if len(each[1]) > 1 or joins]
        trials = [
            (start, t) for start, region in regions if (t := self._region_trial(start, region))
        ]
        for start, trial in reversed(trials):
            found = usual_activation(trial)
            stages = [found] if found else None if trial.is_elementwise else layer_norm(trial)
            if self._replace(end, stages, [start]):
                return True
        if joins and trials and trials[0][1].is_elementwise:
            return self._replace(end, recognised(trials[0][1]), [trials[0][0]])
        return False

    def _fold_paddings(self) -> None:
        """Padding joins the convolution after it, or it could be handed relevance."""
        for place, (layer, own, (source, *_)) in self.nodes.items():
            before = self.nodes.get(source)
            pads = before and type(before.layer).__name__ in ("ZeroPadding2D", "Pad")
            if before and pads and isinstance(before.operation, Route) and type(own) is Linear:
                padded = partial(lambda f, pad, x, k: f(pad(x), k), own.function, before.operation)
                self.nodes[place] = Node(layer, Linear(padded, own.kernel, own.bias), before.inputs)
        self.nodes = needed(self.nodes, self.output)

    def _fold_scales(self) -> None:
        """A scale joins a linear operation or a sum that feeds it alone. An idle one goes."""
        readers = Counter(source for node in self.nodes.values() for source in node.inputs)
        for place, (layer, own, (source, *_)) in list(self.nodes.items()):
            if not isinstance(own, Scale) or source == INPUT or readers[source] > 1:
                continue
            before = self.nodes[source].operation
            if isinstance(before, Linear) and (isinstance(before, Scale) or own.kernel.ndim == 1):
                merged: Operation = before.followed_by(own)
            elif isinstance(before, Sum) and not ops.any(own.bias) and ops.min(own.kernel) > 0:
                merged = Sum(partial(lambda f, g, *x: g(f(*x)), before, own), before.subtracted)
            else:
                continue
            self.nodes[place] = Node(layer, merged, self.nodes.pop(source).inputs)
        same: dict[int, int] = {}
        for place, node in list(self.nodes.items()):
            self.nodes[place] = node._replace(inputs=[same.get(each, each) for each in node.inputs])
            if isinstance(node.operation, Scale) and _does_nothing(node.operation):
                same[place] = self.nodes.pop(place).inputs[0]
        self.logits = same.get(self.output, self.output)


def _does_nothing(operation: Scale) -> bool:
    factor, offset = map(ops.convert_to_numpy, (operation.kernel, operation.bias))
    return bool(np.allclose(factor, 1, rtol=0, atol=1e-6) and not offset.any())


def negated(nodes: Nodes, output: int) -> tuple[Nodes, int]:
    """With the opposite logit. The sign goes into the last weights, where the rules look for it."""
    place = output
    while place != INPUT:
        layer, operation, inputs = nodes[place]
        if isinstance(operation, Linear):
            return nodes | {place: Node(layer, operation.followed_by(scale(-1, 0)), inputs)}, output
        is_odd = isinstance(operation, Sum) or operation.function is _flat or _reshapes(layer)
        if len(inputs) > 1 or not is_odd:
            break
        place = inputs[0]
    return nodes | {output + 1: Node(nodes[output].layer, scale(-1, 0), [output])}, output + 1


def _reshapes(layer: object) -> bool:
    return type(layer).__name__ in ("Flatten", "Reshape", "Squeeze")
