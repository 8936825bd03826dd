"""How other people's networks take images and give their answers. For NumPy and PyTorch alike."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from plantbench.errors import InputError
from plantbench.plumbing.record import Record

Array = Any
BATCH = 8  # where a network leaves it open
LEAST_PROBABILITY = 1e-38


class Preprocessing(Record):
    """Pixels run from 0 to `white`, and then have the `mean` taken off and are divided by `std`."""

    white: int = 1
    mean: tuple[float, ...] = (0, 0, 0)
    std: tuple[float, ...] = (1, 1, 1)
    bgr: bool = False  # then `mean` and `std` are in that order too

    def affine(self) -> tuple[np.ndarray, np.ndarray]:
        """The factor and the offset for each channel, from [0, 1]."""
        mean, std = np.array([self.mean, self.std], np.float32)
        return self.white / std, -mean / std

    @property
    def channels(self) -> list[int]:
        return [2, 1, 0] if self.bgr else [0, 1, 2]

    def applied(self, images: np.ndarray) -> np.ndarray:
        """To (N, H, W, 3) in [0, 1]."""
        factor, offset = self.affine()
        return images[..., self.channels] * factor + offset


class Signature(NamedTuple):
    """What a trained file says of itself."""

    sha256: str
    shape: tuple[int, int] | None = None  # of its images, if that is fixed or stated
    is_fixed: bool = False
    classes: list[str] | None = None
    crop: float | None = None
    takes_bytes: bool = False


class Layout(NamedTuple):
    """Of a network's input. None is an axis that it leaves open."""

    batch: int | None
    shape: tuple[int, int] | None
    channels_first: bool

    @staticmethod
    def of(sides: list[int | None], file: str) -> "Layout":
        match sides:
            case [batch, 3, height, width] if width != 3 or height == 3:
                channels_first = True
            case [batch, height, width, 3]:
                channels_first = False
            case _:
                shown = ", ".join(str(side or "any") for side in sides)
                raise InputError(f"{file} takes ({shown}), which is no batch of RGB images.")
        return Layout(batch, (height, width) if height and width else None, channels_first)


def in_batches(
    forward: Callable[[Array], Array], x: Array, size: int, is_fixed: bool, xp: ModuleType = np
) -> Array:
    """Where the size is fixed, a smaller batch is filled up with copies."""
    outputs = []
    for start in range(0, len(x), size):
        count = len(part := x[start : start + size])
        outputs.append(forward(part[np.arange(size) % count] if is_fixed else part)[:count])
    return xp.concatenate(outputs)


def as_rows(outputs: Array, count: int) -> Array:
    """Some networks keep axes of length one, and others drop them."""
    sides = [side for side in outputs.shape[1:] if side != 1]
    if outputs.shape[:1] != (count,) or len(sides) > 1:
        raise InputError(
            f"For {count} images it gives {tuple(outputs.shape)}, and not a row of scores for "
            "each. Is it a classifier?"
        )
    return outputs.reshape(count, -1)


def trial_images(shape: tuple[int, ...]) -> np.ndarray:
    """(3, H, W, 3) in [0, 1]: dark, light and green, each with noise."""
    colours = np.array([[0, 0, 0], [0.7, 0.7, 0.7], [0.1, 0.6, 0]])[:, None, None]
    return (colours + 0.3 * np.random.default_rng(0).random((3, *shape, 3))).astype(np.float32)


def gives_probabilities(
    forward: Callable[[np.ndarray], np.ndarray], images: np.ndarray, trains_here: bool = False
) -> bool:
    """Or else logits. It also refuses a network that is still in training mode.

    One that `trains_here` can't end in sigmoids, since untrained logits look just like those.
    """
    outputs, again = forward(images), forward(images[[0, 0, 1]])
    if not np.isfinite(outputs).all():
        raise InputError("Its outputs aren't finite.")
    if np.abs(outputs[:2] - again[1:]).max() > 0.02 * np.abs(outputs).max():
        raise InputError(
            "Its answer for an image changes from call to call, or with the rest of the batch. "
            "Was it saved in training mode? Call model.eval() first."
        )
    if trains_here and outputs.shape[1] == 1:
        raise InputError("It must give one output for each class.")
    if outputs.min() < 0:
        return False
    totals = outputs.sum(axis=1)
    if outputs.shape[1] > 1 and any(np.allclose(totals, whole, 0.01) for whole in (1, 100)):
        return True
    if trains_here or outputs.max() > 1:
        return False
    # Sigmoids stay within their bounds whatever they are given, and small logits don't.
    extreme = forward(np.concatenate([100 * images, -100 * images]))
    return not ((extreme < 0) | (extreme > 1)).any()


def as_logits(outputs: Array, are_probabilities: bool, xp: ModuleType = np) -> Array:
    """One unit stands for the second of two classes. From probabilities they sum to zero."""
    if outputs.shape[1] == 1:
        pair = [1 - outputs, outputs] if are_probabilities else [-outputs / 2, outputs / 2]
        outputs = xp.concatenate(pair, 1)
    if not are_probabilities:
        return outputs
    logs = xp.log(outputs.clip(LEAST_PROBABILITY))
    return logs - logs.mean(1)[:, None]
