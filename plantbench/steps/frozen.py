"""Models that put a small classifier on fixed features: the probe, and several baselines."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from plantbench.data import backgrounds
from plantbench.data.preprocess import framed
from plantbench.data.splits import sides
from plantbench.engine.task import Output, step
from plantbench.models import heads
from plantbench.models.factories import Factory
from plantbench.models.subspaces import Subspaces
from plantbench.steps.data import Photos
from plantbench.steps.fitted import Classifier, Decisions, packed, unpacked
from plantbench.steps.shards import Shards, gathered

HEADS: dict[str, Any] = {
    "discriminant": heads.Discriminant,
    "nearest": heads.Nearest,
    "kernel_ridge": heads.KernelRidge,
    "subspaces": Subspaces,
}


@lru_cache(maxsize=2)
def extractor(factory: Factory) -> Callable[[np.ndarray], np.ndarray]:
    """From uint8 images. A factory gives a Keras model, or any function of images in [0, 1]."""
    import keras

    from plantbench.models.networks.training import apply, scaled

    keras.utils.set_random_seed(0)
    made = factory()
    if isinstance(made, keras.Model):
        return lambda images: apply(made, images)
    return lambda images: np.asarray(made(scaled(images)), dtype=np.float32)


def _vectors(values: np.ndarray) -> np.ndarray:
    """Feature maps are averaged."""
    return values.mean(tuple(range(1, values.ndim - 1)), dtype=np.float64)


@step(version=1, gpu=True)
def extract(images: Mapping[str, Any], factory: dict) -> Output:
    values = extractor(Factory.described(factory))(images["values"])
    dimensions = "image feature" if values.ndim == 2 else "image row column feature"
    return {"index": ("image", images["index"]), "values": (dimensions, values)}


@step(version=1)
def surroundings(index: list[int], shape: list[int], **photos: Any) -> Output:
    given = Photos(**photos)
    values = [backgrounds.describe(*given.with_plant(i, shape)) for i in range(len(index))]
    return {"index": ("image", index), "values": ("image feature", values)}


def _decisions(fitted: Any, x: np.ndarray) -> Decisions:
    novelty = fitted.novelty(x) if isinstance(fitted, Subspaces) else None
    return Decisions.from_logits(fitted.logits(x), novelty)


@step(version=1)
def head(
    kind: str,
    options: dict,
    features: Shards,
    label: np.ndarray,
    group: np.ndarray,
    fold: np.ndarray,
    test_fold: int,
    seed: int,
) -> Output:
    (train, test), n_classes = sides(fold, test_fold), label.max() + 1
    x = gathered(features, np.ones_like(train), _vectors)
    fitted = HEADS[kind].fit(x[train], label[train], group[train], n_classes, seed, **options)
    return {**_decisions(fitted, x[test]).output(), **packed(fitted)}


class Frozen(Classifier):
    def __init__(self, factory: dict, pad: bool, kind: str, fit: Mapping[str, Any]) -> None:
        self.factory, self.pad = Factory.described(factory), pad
        self.head = unpacked(HEADS[kind], fit)

    def prepare(self, rgb: np.ndarray) -> np.ndarray:
        return framed(rgb, self.factory.shape, self.pad)

    def decide(self, inputs: np.ndarray) -> Decisions:
        return _decisions(self.head, _vectors(extractor(self.factory)(inputs)))
