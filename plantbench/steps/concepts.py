"""The `concepts` model: its factors, its classifier, and the pictures that show each factor."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from plantbench.data.preprocess import content_of, framed
from plantbench.data.splits import sides
from plantbench.engine.task import Output, step
from plantbench.models import concepts as factors
from plantbench.models.factories import Factory
from plantbench.models.heads import Logistic
from plantbench.steps.classify import select
from plantbench.steps.fitted import Classifier, Decisions, packed, stretched, unpacked
from plantbench.steps.frozen import extractor
from plantbench.steps.shards import Shards, gathered, parts

PATCHES_SHOWN, PATCH_CELLS, PICTURE_SIDE = 5, 3, 64
DECISIONS_SHOWN = 4


def _pooled(learned: np.ndarray, feature_maps: np.ndarray) -> np.ndarray:
    return factors.pooled(factors.firing(feature_maps, learned))


@step(version=1)
def concepts(maps: Shards, count: int, fold: np.ndarray, test_fold: int, seed: int) -> Output:
    train, rng, patches = sides(fold, test_fold)[0], np.random.default_rng(seed), []
    for index, values in parts(maps, train):
        cells = rng.permutation(values.reshape(-1, values.shape[-1]))
        patches.append(cells[: -(-factors.PATCHES * len(index) // train.sum())].copy())
    learned = factors.learn(np.concatenate(patches), count, seed)
    return {
        "features": (
            "image feature",
            gathered(maps, np.ones_like(train), partial(_pooled, learned)),
        ),
        "relevance": None,
        "concepts": ("feature channel", learned),
    }


@step(version=1)
def logistic(
    features: np.ndarray,
    label: np.ndarray,
    group: np.ndarray,
    fold: np.ndarray,
    test_fold: int,
    selection: dict,
    select_on_all: bool,
    seed: int,
) -> Output:
    train, test = sides(fold, test_fold)
    _, chosen = select(
        features[train | select_on_all], None, label[train | select_on_all], **selection
    )
    x = features * np.isin(np.arange(features.shape[1]), chosen.kept)  # the rest get no weight
    fitted = Logistic.fit(x[train], label[train], group[train], label.max() + 1, seed)
    return {
        **Decisions.from_logits(fitted.logits(x[test])).output(),
        **packed(fitted),
        "rho": ("feature", chosen.rho),
        "fitted": {"selected": chosen.kept.tolist(), "none_passed": chosen.none_passed},
    }


class Concepts(Classifier):
    def __init__(
        self, factory: dict, pad: bool, learned: np.ndarray, fit: Mapping[str, Any]
    ) -> None:
        self.factory, self.pad, self.learned = Factory.described(factory), pad, learned
        self.head = unpacked(Logistic, fit)

    def prepare(self, rgb: np.ndarray) -> np.ndarray:
        return framed(rgb, self.factory.shape, self.pad)

    def features(self, inputs: np.ndarray) -> np.ndarray:
        return _pooled(self.learned, extractor(self.factory)(inputs))

    def decide(self, inputs: np.ndarray) -> Decisions:
        return Decisions.from_logits(self.head.logits(self.features(inputs)))

    def maps(self, images: Sequence[np.ndarray], targets: np.ndarray) -> np.ndarray:
        """Each concept's part of the logit, spread over the patches where it fires."""
        inputs = np.array(list(map(self.prepare, images)))
        amounts = factors.firing(extractor(self.factory)(inputs), self.learned)
        weights = self.head.weights.T[targets] / np.maximum(factors.pooled(amounts), 1e-6)
        heats = np.maximum(np.einsum("nrck,nk->nrc", amounts, weights), 0)
        side = max(self.factory.shape)
        parts = [content_of(image.shape, (side, side), self.pad) for image in images]
        return np.array(
            [stretched(stretched(h, side)[p]) for h, p in zip(heats, parts, strict=True)]
        )


@step(version=1)
def concept_pictures(
    maps: Shards,
    images: Shards,
    learned: Mapping[str, Any],
    fit: Mapping[str, Any],
    label: np.ndarray,
) -> Output:
    """Where each selected concept of the fit to all images fires most, and some decisions."""
    kept, head, features = fit["fitted"]["selected"], unpacked(Logistic, fit), learned["features"]
    firing = partial(factors.firing, concepts=learned["concepts"])
    amounts = gathered(maps, np.ones(len(label), dtype=bool), lambda each: firing(each)[..., kept])
    best = np.argsort(-amounts.max((1, 2)), axis=0)[:PATCHES_SHOWN].T
    explained = np.random.default_rng(0).permutation(len(label))
    explained = explained[np.unique(label[explained], return_index=True)[1]][:DECISIONS_SHOWN]
    needed = np.isin(np.arange(len(label)), np.r_[best.ravel(), explained])
    photos = dict(zip(np.flatnonzero(needed), gathered(images, needed), strict=True))
    small = partial(framed, shape=(PICTURE_SIDE, PICTURE_SIDE))

    def patch(image: int, concept: int) -> np.ndarray:
        grid, photo = np.array(amounts.shape[1:3]), photos[image]
        peak = np.unravel_index(amounts[image, ..., concept].argmax(), grid)
        first = np.clip(np.array(peak) - PATCH_CELLS // 2, 0, np.maximum(grid - PATCH_CELLS, 0))
        (top, left), (bottom, right) = (
            c * photo.shape[:2] // grid for c in (first, first + PATCH_CELLS)
        )
        return small(photo[top:bottom, left:right])

    logits = head.logits(features[explained])
    winner, second = np.argsort(-logits, axis=1)[:, :2].T
    lead = (head.weights[:, winner] - head.weights[:, second]).T
    square = "picture_row picture_column"
    return {
        "concept": ("concept", kept),
        "rho": ("concept", fit["rho"][kept]),
        "weight": ("concept class", (head.weights * features.std(0)[:, None])[kept]),
        "patch": (
            f"concept example {square} colour",
            [[patch(i, c) for i in row] for c, row in enumerate(best)],
        ),
        "picture": (f"concept {square} colour", [small(photos[row[0]]) for row in best]),
        "firing": (
            f"concept {square}",
            [stretched(amounts[row[0], ..., c], PICTURE_SIDE) for c, row in enumerate(best)],
        ),
        "decided_picture": (f"decision {square} colour", [small(photos[i]) for i in explained]),
        "winner": ("decision", winner),
        "second": ("decision", second),
        "share": ("decision concept", ((features[explained] - head.centre) * lead)[:, kept]),
        "bias": ("decision", head.bias[winner] - head.bias[second]),
    }
