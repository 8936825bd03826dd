"""What all fitted models have in common: how they are stored, and how they come back.

A fit's output has `predicted` and `probability` for its test images, and whatever its
`Classifier` needs in order to label any others.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pkgutil import resolve_name
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image
from scipy.special import softmax

from plantbench.engine.task import Output
from plantbench.explain.occlusion import occlusion

MAP_SIDE = 128  # maps are stretched over a square, whatever their image's shape
NOVEL = 0.95  # an image more novel than this share of known ones is called unknown
AT_ONCE = 2**25  # values of input


class Decisions(NamedTuple):
    predicted: np.ndarray
    probability: np.ndarray  # zero for a class that the model can't name
    novelty: np.ndarray | None = None  # from 0 to 1, if it can say "none of the known classes"

    @classmethod
    def from_logits(cls, logits: np.ndarray, novelty: np.ndarray | None = None) -> Self:
        probability = np.maximum(softmax(logits.astype(np.float64), axis=1), 1e-300)
        return cls(logits.argmax(1), probability * np.isfinite(logits), novelty)

    def output(self) -> Output:
        novelty = {} if self.novelty is None else {"novelty": ("image", self.novelty)}
        return {
            "predicted": ("image", self.predicted),
            "probability": ("image class", self.probability),
            **novelty,
        }


def stretched(heat: np.ndarray, side: int = MAP_SIDE) -> np.ndarray:
    image = Image.fromarray(heat.astype(np.float32))
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))


class Classifier:
    """A fitted model, from images as they are on disk (uint8 RGB of any size) to decisions."""

    def prepare(self, rgb: np.ndarray) -> np.ndarray:
        """The preprocessing that it was trained with."""
        raise NotImplementedError

    def decide(self, inputs: np.ndarray) -> Decisions:
        raise NotImplementedError

    def prepared(self, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        inputs = map(self.prepare, images)
        for first in inputs:
            yield np.array([first, *islice(inputs, AT_ONCE // first.size)])

    def classify(self, images: Iterable[np.ndarray]) -> Decisions:
        fields = zip(*map(self.decide, self.prepared(images)), strict=True)
        return Decisions(*(None if f[0] is None else np.concatenate(f) for f in fields))  # type: ignore[arg-type]

    def maps(self, images: Sequence[np.ndarray], targets: np.ndarray) -> np.ndarray:
        """(N, MAP_SIDE, MAP_SIDE), never negative: what speaks for each image's target class."""
        falls = occlusion(lambda covered: self.classify(covered).probability, images, targets)
        return np.array([stretched(np.maximum(fall, 0)) for fall in falls])


def restorable(kind: Callable, /, **arguments: Any) -> dict[str, Any]:
    """A task's argument that `restore` turns into `kind(**arguments)`."""
    return {"kind": f"{kind.__module__}:{kind.__name__}", "arguments": arguments}


def restore(description: Mapping[str, Any]) -> Any:
    return resolve_name(description["kind"])(**description["arguments"])


def packed(arrays: Any) -> Output:
    """A named tuple of arrays, as part of a step's output."""
    return {
        f"state_{name}": (" ".join(f"{name}_{axis}" for axis in range(np.ndim(array))), array)
        for name, array in arrays._asdict().items()
    }


def unpacked(kind: Any, result: Mapping[str, Any]) -> Any:
    return kind(*(result[f"state_{name}"] for name in kind._fields))


def measures(**values: Any) -> Output:
    """Figures for metrics.csv, without those that the data don't define."""
    return {"measures": {name: float(v) for name, v in values.items() if np.isfinite(v)}}
