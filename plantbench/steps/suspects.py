"""On which images a model looks away from the plant, and in what recurring ways."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import logit

from plantbench.data.backgrounds import pasted, without_plant
from plantbench.data.masks import widened
from plantbench.data.preprocess import framed
from plantbench.engine.task import Output, step
from plantbench.explain.occlusion import log_odds
from plantbench.explain.patterns import patterns
from plantbench.explain.scores import share_inside
from plantbench.steps.audit import PICTURE_SIDE
from plantbench.steps.data import Photos
from plantbench.steps.fitted import MAP_SIDE, Classifier, measures, restore, stretched

MARGIN = 0.03  # of the side, since a network sees a leaf by its edge
AT_ONCE, STORED_SIDE, CLUSTERED_SIDE = 128, 48, 16
TYPICAL_OF = 32  # backgrounds
SHOWN, SHOWN_OF_PATTERN = 12, 5


@step(version=2, gpu=True)
def off_plant(
    classifier: dict,
    predicted: np.ndarray,
    fold: np.ndarray,
    test_fold: int,
    count: int,
    shape: list[int],
    seed: int,
    **photos: Any,
) -> Output:
    """For at most `count` of a fold's test images: the map, its share off the plant, and the
    fall in the class's log odds when the background is replaced by the typical one.
    """
    given, model, test = Photos(**photos), restore(classifier), np.flatnonzero(fold == test_fold)
    assert isinstance(model, Classifier)
    rows, found, maps = np.sort(np.random.default_rng(seed).permutation(len(test))[:count]), [], []
    some = (given.with_plant(i, shape) for i in test[rows[:: -(-len(rows) // TYPICAL_OF)]])
    typical, falls = np.median([without_plant(*each) for each in some], 0).astype(np.uint8), []
    for part in np.split(rows, range(AT_ONCE, len(rows), AT_ONCE)):
        images, plants = zip(*(given.with_plant(i, shape) for i in test[part]), strict=True)
        moved = [pasted(*each, typical) for each in zip(images, plants, strict=True)]
        odds = log_odds(model.classify([*images, *moved]).probability, np.tile(predicted[part], 2))
        falls += list(odds[: len(part)] - odds[len(part) :])
        for heat, plant in zip(model.maps(images, predicted[part]), plants, strict=True):
            away = ~widened(framed(plant, (MAP_SIDE, MAP_SIDE)), MARGIN)
            found.append((share_inside(heat, away), away.mean()))
            maps.append(stretched(heat, STORED_SIDE))
    return {
        "index": ("example", test[rows]),
        "predicted": ("example", predicted[rows]),
        "share": ("example", [share for share, _ in found]),
        "chance": ("example", [chance for _, chance in found]),
        "fall": ("example", falls),
        "maps": ("example row column", maps),
    }


def suspicion(share: np.ndarray, chance: np.ndarray, fall: np.ndarray) -> np.ndarray:
    """Relevance off the plant by two measures, standardised and added.

    A map shows a tag clearly, but a tint only faintly; replacing the background shows both.
    """
    denser = logit(np.clip(share, 1e-3, 0.999)) - logit(np.clip(chance, 1e-3, 0.999))
    return np.sum([(each - each.mean()) / (each.std() or 1) for each in (denser, fall)], axis=0)


@step(version=1)
def suspects(
    folds: Sequence[Mapping[str, Any]], shape: list[int], seed: int, **photos: Any
) -> Output:
    """The images, most suspicious first, with pictures of those and of each pattern."""
    given, fields = Photos(**photos), ("index", "predicted", "share", "chance", "fall", "maps")
    index, predicted, share, chance, fall, maps = (
        np.concatenate([f[name] for f in folds]) for name in fields
    )
    order = np.argsort(-suspicion(share, chance, fall), kind="stable")
    index, predicted, share, chance, fall, maps = (
        a[order] for a in (index, predicted, share, chance, fall, maps)
    )
    maps /= np.maximum(maps.sum((1, 2), keepdims=True), 1e-30)
    pattern = patterns(np.array([stretched(each, CLUSTERED_SIDE) for each in maps]), seed)
    members = sorted(
        (np.flatnonzero(pattern == p) for p in np.unique(pattern)), key=lambda m: -share[m].mean()
    )
    typical = []
    for number, rows in enumerate(members):
        pattern[rows] = number
        distance = np.abs(maps[rows] - maps[rows].mean(0)).sum((1, 2))
        typical.append(np.resize(rows[np.argsort(distance)], SHOWN_OF_PATTERN))
    shown = np.r_[np.arange(len(index))[:SHOWN], np.ravel(typical)]
    square = (PICTURE_SIDE, PICTURE_SIDE)
    pictures, plants = zip(*(given.with_plant(i, shape) for i in index[shown]), strict=True)
    return {
        **measures(
            relevance_off_plant=share.mean(),
            area_off_plant=chance.mean(),
            suspicious_images=np.mean(share > chance),
        ),
        "index": ("example", index),
        "predicted": ("example", predicted),
        "share": ("example", share),
        "chance": ("example", chance),
        "fall": ("example", fall),
        "pattern": ("example", pattern),
        "pattern_map": ("each_pattern row column", [maps[rows].mean(0) for rows in members]),
        "worst": len(shown) - np.size(typical),  # then come each pattern's typical images
        "shown_example": ("shown", shown),
        "maps": ("shown row column", maps[shown]),
        "picture": (
            "shown picture_row picture_column colour",
            [framed(p, square) for p in pictures],
        ),
        "plant": ("shown picture_row picture_column", [framed(p, square) for p in plants]),
    }
