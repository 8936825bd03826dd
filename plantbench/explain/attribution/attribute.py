"""One signature for every method."""

from functools import lru_cache
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import ArrayLike

from plantbench.errors import InputError
from plantbench.explain.attribution.backend import checksums, full_precision
from plantbench.explain.attribution.methods import BATCH, LARGEST, METHODS, in_batches
from plantbench.explain.attribution.network import Network


@lru_cache(maxsize=1)
def _network(model: keras.Model, weights_checksums: tuple[int, ...]) -> Network:
    """Kept while the weights stay the same, with what it has compiled."""
    return Network(model)


def _flattened(model: keras.Model) -> Network:
    return _network(model, checksums(model))


@full_precision()
def logits(model: keras.Model, images: np.ndarray) -> np.ndarray:
    """What the maps explain: the outputs before a final softmax or sigmoid."""
    net, batches = _flattened(model), in_batches(images)
    return np.concatenate([ops.convert_to_numpy(net.logits(batch)) for batch in batches])


@full_precision()
def attribute(
    model: keras.Model,
    images: ArrayLike,
    method: str,
    target: ArrayLike | None = None,
    **options: Any,
) -> np.ndarray:
    """Signed maps of what each pixel did for a logit, shaped like `images` (N, H, W, C).

    `images` are as the model takes them. `target` is a class number, or one for each image; by
    default it is each image's largest logit. A map doesn't depend on the other images.
    """
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}, only {', '.join(METHODS)}.")
    known = METHODS[method].__kwdefaults__ or {}
    if unknown := sorted(options.keys() - known.keys()):
        raise InputError(
            f"{method} has no option {unknown[0]!r}. It has: {', '.join(known) or 'none'}."
        )
    net, given = _flattened(model), np.asarray(images)
    wanted = tuple(model.inputs[0].shape)
    if given.ndim != len(wanted) or any(
        w not in (None, g) for w, g in zip(wanted[1:], given.shape[1:], strict=True)
    ):
        raise InputError(f"The model takes images shaped {wanted}, not {given.shape}.")
    if len(shape := model.outputs[0].shape) != 2:
        raise InputError(f"The model must give (images, classes), not {shape}.")
    chosen = np.asarray(LARGEST if target is None else target)
    is_class = target is None or np.isin(chosen, range(shape[1])).all()
    if chosen.shape not in ((), (len(given),)) or not is_class:
        raise InputError(f"target must be a class from 0 to {shape[1] - 1}, or one for each image.")
    targets = np.full(len(given), chosen, dtype=np.int32)

    maps = np.empty(given.shape, dtype=np.float32)
    for start in range(0, len(given), BATCH):
        part = slice(start, start + BATCH)
        batch = ops.convert_to_tensor(given[part].astype(np.float32))
        result = METHODS[method](net, batch, targets[part], **options)
        maps[part] = ops.convert_to_numpy(result)
    return maps
