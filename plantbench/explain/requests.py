"""What a user may ask of attribution, whichever backend answers."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from plantbench.errors import InputError

PATH_STEPS = (32, 64, 128, 256, 512, 1024, 2048)  # of integrated gradients, until they are complete
COUNTS = ("samples", "steps")


def checked_method[F: Callable](
    methods: Mapping[str, F], method: str, options: Mapping[str, object], where: str = ""
) -> F:
    if method not in methods:
        raise InputError(f"There is no method {method!r}{where}, only {', '.join(methods)}.")
    known = methods[method].__kwdefaults__ or {}
    if unknown := sorted(options.keys() - known.keys()):
        raise InputError(
            f"{method} has no option {unknown[0]!r}. It has: {', '.join(known) or 'none'}."
        )
    for name in COUNTS:
        if options.get(name) is not None and np.asarray(options[name]) < 1:
            raise InputError(f"{name} must be at least 1, not {options[name]}")
    return methods[method]


def checked_targets(target: ArrayLike, images: int, classes: int) -> np.ndarray:
    """A class for each image."""
    chosen = np.asarray(target)
    if chosen.shape not in ((), (images,)) or not np.isin(chosen, range(classes)).all():
        raise InputError(f"target must be a class from 0 to {classes - 1}, or one for each image.")
    return np.full(images, chosen, dtype=np.int32)


def incomplete(steps: int, rise: float, error: float) -> str:
    return f"After {steps} steps, a map misses its logit's rise of {rise:.3g} by {error:.3g}."
