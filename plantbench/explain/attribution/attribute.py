"""One signature for every method."""

from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from plantbench.errors import InputError
from plantbench.explain.attribution.backend import full_precision
from plantbench.explain.attribution.methods import BATCH, METHODS, in_batches
from plantbench.explain.attribution.network import LARGEST
from plantbench.explain.attribution.understanding import understood
from plantbench.explain.requests import checked_method, checked_targets


@full_precision()
def logits(model: keras.Model, images: np.ndarray) -> np.ndarray:
    """What the maps explain: the outputs before a last softmax or sigmoid.

    One sigmoid unit gives two: the first class's is the opposite of the second's.
    """
    found = understood(model, images)
    values = np.concatenate(
        [ops.convert_to_numpy(found.network.logits(b)) for b in in_batches(images)]
    )
    return np.concatenate([-values, values], 1) if found.is_one_sigmoid else values


def _check_shape(model: keras.Model, shape: tuple[int, ...]) -> None:
    if not model.built:
        raise InputError(f"{model.name!r} has no weights yet. Build it, or call it once.")
    wanted = tuple(model.inputs[0].shape) if getattr(model, "inputs", None) else (None,) * 4
    if len(shape) != len(wanted) or any(
        w not in (None, g) for w, g in zip(wanted[1:], shape[1:], strict=True)
    ):
        raise InputError(f"The model takes images shaped {wanted}, not {shape}.")


@full_precision()
def attribute(
    model: keras.Model,
    images: ArrayLike,
    method: str,
    target: ArrayLike | None = None,
    **options: Any,
) -> np.ndarray:
    """`pb.attribute`, for a Keras model of images (N, H, W, C)."""
    explain = checked_method(METHODS, method, options)
    _check_shape(model, (given := np.asarray(images)).shape)
    found, targets = understood(model, given), np.full(len(given), LARGEST, dtype=np.int32)
    if target is not None:
        targets = checked_targets(target, len(given), found.classes)

    # Simplifying merges layers, and one that is asked for by name must be kept apart.
    net = found.as_written if options.get("layer") else found.network
    parts = [(net, np.arange(len(given)))]
    if found.is_one_sigmoid and len(given):
        second = logits(model, given).argmax(1) if target is None else targets
        parts = [(net.negated, np.flatnonzero(second == 0)), (net, np.flatnonzero(second))]
        targets = np.zeros_like(targets)
    maps = np.empty(given.shape, dtype=np.float32)
    for each, rows in parts:
        for part in (rows[start : start + BATCH] for start in range(0, len(rows), BATCH)):
            batch = ops.convert_to_tensor(given[part].astype(np.float32))
            maps[part] = ops.convert_to_numpy(explain(each, batch, targets[part], **options))
    return maps
