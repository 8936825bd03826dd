"""What all fitted models have in common, whatever they are made of."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import field
from functools import cached_property
from itertools import islice
from typing import Annotated, NamedTuple, Self

import numpy as np
from PIL import Image
from scipy.special import softmax

from plantbench.core.view import View
from plantbench.data.preprocess import framed
from plantbench.engine.result import Result
from plantbench.engine.task import gpu_step
from plantbench.explain.occlusion import occlusion
from plantbench.plumbing.record import Record

MAP_SIDE = 128  # maps are stretched over a square, whatever their image's shape
NOVEL = 0.95  # an image more novel than this share of known ones is called unknown
OCCLUSION, OWN_MAPS = "occlusion", "own"
AT_ONCE = 2**25  # values of input


class Predictions(NamedTuple):
    predicted: np.ndarray
    probability: np.ndarray  # zero for a class that the model can't name
    novelty: np.ndarray | None = None  # from 0 to 1, if it can say "none of the known classes"

    @classmethod
    def from_logits(cls, logits: np.ndarray, novelty: np.ndarray | None = None) -> Self:
        probability = np.maximum(softmax(logits.astype(np.float64), axis=1), 1e-300)
        return cls(logits.argmax(axis=1), probability * np.isfinite(logits), novelty)

    def lifted(self, lift: np.ndarray | None) -> Self:
        """With the labels chosen after multiplying each class's probability by so much."""
        if lift is None or (lift == 1).all():
            return self
        return self._replace(predicted=(self.probability * lift).argmax(axis=1))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        novelties = [each.novelty for each in parts if each.novelty is not None]
        return cls(
            np.concatenate([each.predicted for each in parts]),
            np.concatenate([each.probability for each in parts]),
            np.concatenate(novelties) if novelties else None,
        )


class Fit(Result):
    """A model's predictions for a split's test images. A subclass adds what the model learned."""

    predicted: Annotated[np.ndarray, "image"]
    probability: Annotated[np.ndarray, "image class"]
    novelty: Annotated[np.ndarray | None, "image"] = None
    fitted: Mapping[str, object] = field(default_factory=dict)  # its choices, for results.zarr

    @staticmethod
    def of(found: Predictions) -> "Fit":
        return Fit(predicted=found.predicted, probability=found.probability, novelty=found.novelty)


def stretched(heat: np.ndarray, side: int = MAP_SIDE) -> np.ndarray:
    image = Image.fromarray(heat.astype(np.float32))
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))


def in_batches(inputs: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    for first in inputs:
        yield np.array([first, *islice(inputs, AT_ONCE // first.size)])


class Predictor(Record):
    """A fitted model, from images as they are on disk (uint8 RGB of any size) to predictions.

    Its fields hold all that it has learned. A refitted one is stored by its class's and its
    fields' names, so those are part of the stored format.
    """

    def prepare(self, rgb: np.ndarray) -> np.ndarray:
        """The preprocessing that it was trained with. All images get one shape."""
        raise NotImplementedError

    def decide(self, inputs: np.ndarray) -> Predictions:
        """For a batch of prepared images."""
        raise NotImplementedError

    def prepared(self, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """In batches."""
        return in_batches(map(self.prepare, images))

    def predict(self, images: Iterable[np.ndarray]) -> Predictions:
        return Predictions.joined([self.decide(batch) for batch in self.prepared(images)])

    def n_weights(self) -> int | None:
        """How many numbers it needs to label an image, if that is known."""
        return None

    @cached_property
    def map_method(self) -> str:
        return OCCLUSION if type(self).maps is Predictor.maps else OWN_MAPS

    def maps(self, images: Sequence[np.ndarray], targets: np.ndarray) -> np.ndarray:
        """(N, MAP_SIDE, MAP_SIDE), never negative: what speaks for each image's target class."""
        falls = occlusion(lambda covered: self.predict(covered).probability, images, targets)
        return np.array([stretched(np.maximum(fall, 0)) for fall in falls])


class HasFeatures(Predictor):
    """It decides by factors that it learned without labels."""

    def features(self, inputs: np.ndarray) -> np.ndarray:
        """(N, factors), for a batch of prepared images."""
        raise NotImplementedError


class Attributable(Predictor):
    """Every attribution method can explain it. All of these take prepared images."""

    pad: bool  # whether `prepare` keeps an image's shape

    def prepared_mask(self, mask: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        """As it lies over its prepared image, which has this shape."""
        return framed(mask, shape, self.pad)

    def signed_maps(
        self, inputs: np.ndarray, targets: np.ndarray, method: str, options: Mapping[str, float]
    ) -> np.ndarray:
        """(N, H, W). Raises InputError if the method has no rule for one of its layers."""
        raise NotImplementedError

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """(N, classes): what those maps explain."""
        raise NotImplementedError

    def randomised(self, seed: int) -> AbstractContextManager[None]:
        """Meanwhile, its weights are shuffled."""
        raise NotImplementedError


@gpu_step
def predictions(predictor: Predictor, view: View, chosen: np.ndarray | None = None) -> Fit:
    """For the `chosen` images of any view, or for all of them."""
    return Fit.of(predictor.predict(view if chosen is None else view.images(chosen)))
