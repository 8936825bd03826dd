"""A Keras model as one list of operations, with nested models, custom layers and Lambdas opened."""

import inspect
from functools import partial
from typing import Any

import keras

from plantbench.errors import InputError
from plantbench.explain.attribution.backend import Tensor, in_float32
from plantbench.explain.attribution.operations import INPUT, Node, Nodes, Operation
from plantbench.explain.attribution.stock import operations_of, stock_kind


def _at_inference(layer: Any, args: Any, kwargs: dict[str, Any], whole: bool) -> Any:
    """Without `whole`, it skips what Keras does around `call`, like casting to half precision."""
    kwargs = {name: value for name, value in kwargs.items() if name != "training"}
    if "training" in inspect.signature(layer.call).parameters:
        kwargs["training"] = False
    return (layer if whole else layer.call)(*args, **kwargs)


def _call(node: Any, output: int, *inputs: Tensor) -> Tensor:
    layer, (batch, *_) = node.operation, node.input_tensors[0].shape or [None]
    is_own_code = isinstance(layer, keras.Layer) and not stock_kind(layer)
    whole = is_own_code and type(layer) is not keras.layers.Lambda
    whole |= bool(getattr(layer, "quantization_mode", None))

    def run(tensors: Any) -> Tensor:
        args, kwargs = node.arguments.fill_in(
            dict(zip(map(id, node.input_tensors), tensors, strict=True))
        )
        return in_float32(keras.tree.flatten(_at_inference(layer, args, kwargs, whole))[output])

    if batch == 1 and node.outputs[output].shape[:1] == (1,):  # its code may count on that
        return keras.ops.map(lambda image: run([x[None] for x in image])[0], list(inputs))
    return run(inputs)


def _graph_of(layer: Any) -> Any:
    """Of a model that does nothing but run its graph. Keras has no public way to walk one."""
    graph = getattr(layer, "_functional", None) or layer
    made_of = vars(type(layer)).get("stands_for", type(layer))
    is_plain = getattr(made_of.call, "__module__", "").startswith("keras.src.models.")
    return graph if is_plain and hasattr(graph, "_nodes_by_depth") else None


def _traced(layer: Any, args: Any, kwargs: dict[str, Any]) -> keras.Function | None:
    """The graph of a `call` that is written in Keras's layers and operations."""
    inputs: dict[int, Any] = {}

    def fresh(x: Any) -> Any:
        if not isinstance(x, keras.KerasTensor):
            return x
        inputs[len(inputs)] = keras.KerasTensor(
            x.shape, "float32" if "float" in x.dtype else x.dtype
        )
        return inputs[len(inputs) - 1]

    try:
        args, kwargs = keras.tree.map_structure(fresh, (args, kwargs))
        outputs = _at_inference(layer, args, kwargs, whole=False)
        # An output can't also be an input, as it would be of a layer that only acts in training.
        outputs = [keras.layers.Identity()(each) for each in keras.tree.flatten(outputs)]
        return keras.Function(list(inputs.values()), outputs)
    except Exception:  # it uses the backend's own functions, which may raise anything
        return None


class Flattened:
    """Unless `opened`, custom layers and Lambdas are left whole."""

    def __init__(self, model: keras.Model, shape: tuple[int, ...], opened: bool) -> None:
        self.nodes: Nodes = {}
        self.named: dict[str, int] = {}  # the place of each layer's and each model's output
        self.has_own_code, self._opened = False, opened
        graph = _graph_of(model)
        if graph is None:
            # A subclassed model, which is then a custom layer like any other.
            graph = keras.Function(images := keras.KerasTensor((None, *shape)), model(images))
        if len(graph.inputs) > 1 or len(graph.outputs) > 1:
            raise InputError(f"{model.name!r} must have one input and one output.")
        if len(shape := graph.outputs[0].shape) != 2:
            raise InputError(f"The model must give (images, classes), not {shape}.")
        self.output_shape = shape
        (self.output,) = self._add_graph(graph, [INPUT], None)

    def _add_graph(self, graph: Any, inputs: list[int], owner: Any) -> list[int]:
        """Returns the places of its outputs. `owner` is the custom layer that it came from."""
        place = dict(zip(map(id, graph.inputs), inputs, strict=True))
        for _, level in sorted(graph._nodes_by_depth.items(), reverse=True):
            for node in (node for node in level if not node.is_input):
                outputs = self._add(node, [place[id(each)] for each in node.input_tensors], owner)
                place.update(zip(map(id, node.outputs), outputs, strict=True))
                self.named[node.operation.name] = outputs[0]
        return [place[id(each)] for each in graph.outputs]

    def _add(self, node: Any, sources: list[int], owner: Any) -> list[int]:
        layer = node.operation
        if graph := _graph_of(layer):
            return self._add_graph(graph, sources, owner)
        if isinstance(layer, keras.Layer) and not stock_kind(layer):
            self.has_own_code = True
            if self._opened and (
                graph := _traced(layer, node.arguments.args, node.arguments.kwargs)
            ):
                return self._add_graph(graph, sources, owner or layer)
        outputs = []
        for number in range(len(node.outputs)):
            call, inputs = partial(_call, node, number), sources
            known = operations_of(node, call)
            for operation in [Operation(call)] if known is None else known:
                # Places are spaced out, since what is recognised later may be several operations.
                self.nodes[place := 4 * len(self.nodes) + 3] = Node(
                    owner or layer, operation, inputs
                )
                inputs = [place]
            outputs.append(inputs[0])
        return outputs
