"""What a model is understood to compute, kept between calls for as long as it holds."""

from itertools import chain
from operator import is_

import keras
import numpy as np
from keras import ops

from plantbench.errors import InputError
from plantbench.explain.attribution.backend import checksums, never_alone
from plantbench.explain.attribution.flatten import Flattened
from plantbench.explain.attribution.network import Network
from plantbench.explain.attribution.operations import INPUT, forward
from plantbench.explain.attribution.simplify import Simplified


class Understanding:
    def __init__(self, model: keras.Model, shape: tuple[int, ...], opened: bool) -> None:
        flat = Flattened(model, shape, opened)
        simple = Simplified(flat, shape)
        self.network = Network(simple.nodes, simple.logits)
        self.as_written = Network(simple.as_written, simple.output, flat.named)
        self.is_one_sigmoid = simple.is_one_sigmoid
        self.classes = 2 if self.is_one_sigmoid else flat.output_shape[1]
        self._model, self.ending = model, simple.ending
        self._has_own_code, self._was_tried = flat.has_own_code, simple.was_tried

    def holds(self, images: np.ndarray) -> bool:
        """Whether it gives the model's own outputs. A model's own code may do anything."""
        if not (self._has_own_code or self._was_tried) or not len(images):
            return True
        batch = ops.convert_to_tensor(images[:2].astype("float32"))
        if self._has_own_code:  # what has been compiled from it may be out of date
            logits = self.network.logits(batch)
        else:
            logits = never_alone(lambda x: self.network.forward(x)[self.network.output], batch)
        whole = Flattened(self._model, images.shape[1:], opened=False)
        theirs = never_alone(lambda x: forward(whole.nodes, {INPUT: x})[whole.output], batch)
        ours = logits if self.ending is None else self.ending(logits)
        is_exact = all(each.compute_dtype == "float32" for each in self._model._flatten_layers())
        size = 1 + float(ops.max(ops.abs(logits)))
        return not float(ops.max(ops.abs(ours - theirs))) > size * (1e-3 if is_exact else 0.1)


def _settings(model: keras.Model) -> list[object]:
    """All that can be changed in its layers without touching a weight, like an activation."""
    return list(chain.from_iterable(vars(layer).values() for layer in model._flatten_layers()))


_last: tuple[object, list[object], Understanding] | None = None


def understood(model: keras.Model, images: np.ndarray) -> Understanding:
    global _last
    state = model, images.shape[1:], checksums(model)
    if _last and _last[0] == state:
        _, before, found = _last
        now = _settings(model)
        if len(now) == len(before) and all(map(is_, now, before)) and found.holds(images):
            return found
    for opened in (True, False):
        try:
            found = Understanding(model, images.shape[1:], opened)
        except InputError:
            raise
        except Exception:  # code that looked like a graph, and doesn't run as one
            if not opened:
                raise
            continue
        if found.holds(images):
            _last = state, _settings(model), found
            return found
    raise InputError(
        f"What {model.name!r} computes can't be told: its layers one by one give other outputs."
    )
