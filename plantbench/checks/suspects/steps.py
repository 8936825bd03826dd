"""Each image's relevance off the plant, and the recurring patterns of the maps."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from scipy.special import logit

from plantbench.core.evaluation import Measured
from plantbench.core.plants import Plants
from plantbench.core.predictor import MAP_SIDE, Predictor, stretched
from plantbench.core.rows import Rows, empty
from plantbench.core.view import View
from plantbench.data.backgrounds import pasted, without_plant
from plantbench.data.masks import widened
from plantbench.data.preprocess import framed, small_picture
from plantbench.engine.result import Result
from plantbench.engine.task import gpu_step, step
from plantbench.explain.occlusion import log_odds
from plantbench.explain.scores import share_inside

MARGIN = 0.03  # of the side, since a network sees a leaf by its edge
AT_ONCE, STORED_SIDE, CLUSTERED_SIDE = 128, 48, 16
LEAST_RANKED = 4  # images
TYPICAL_OF = 32  # backgrounds
SHOWN, SHOWN_OF_PATTERN = 12, 5
ForEachExample = Annotated[np.ndarray, "example"]


class Examined(Result):
    index: ForEachExample
    predicted: ForEachExample
    share: ForEachExample  # of its relevance that is off the plant
    chance: ForEachExample  # the share of its area that is
    fall: ForEachExample  # in the class's log odds, on the typical background

    def suspicion(self) -> np.ndarray:
        """Relevance off the plant by two measures, standardised and added.

        A map shows a tag clearly, but a tint only faintly; replacing the background shows both.
        """
        denser = logit(np.clip(self.share, 1e-3, 0.999)) - logit(np.clip(self.chance, 1e-3, 0.999))
        return _standardised(denser) + _standardised(self.fall)


class OffPlant(Examined, Rows):
    maps: Annotated[np.ndarray, "example row column"]
    method: ForEachExample  # of its map


class Ranking(Examined, Measured):
    """The most suspicious come first."""

    place = "suspects"

    pattern: ForEachExample
    pattern_map: Annotated[np.ndarray, "each_pattern row column"]
    worst: int  # of those shown. Then come each pattern's typical images
    shown_example: Annotated[np.ndarray, "shown"]
    maps: Annotated[np.ndarray, "shown row column"]
    picture: Annotated[np.ndarray, "shown picture_row picture_column colour"]
    plant: Annotated[np.ndarray, "shown picture_row picture_column"]
    method: str | None = None


def _standardised(values: np.ndarray) -> np.ndarray:
    if not len(values):
        return values
    return (values - values.mean()) / (values.std() or 1)


def _typical_background(view: View, index: np.ndarray, plants: Plants) -> np.ndarray:
    some = index[:: math.ceil(len(index) / TYPICAL_OF)]
    backgrounds = [without_plant(*plants.photo(view, i)) for i in some]
    return np.median(backgrounds, axis=0).astype(np.uint8)


@gpu_step
def off_plant(
    predictor: Predictor,
    predicted: np.ndarray,
    view: View,
    test: np.ndarray,
    count: int,
    plants: Plants,
    seed: int,
) -> OffPlant:
    """For at most `count` of a fold's test images, among those whose plant is known."""
    known = np.flatnonzero(plants.are_known(np.flatnonzero(test)))
    rows = np.sort(np.random.default_rng(seed).permutation(known)[:count])
    if not len(rows):
        return empty(OffPlant)
    index, named = np.flatnonzero(test)[rows], predicted[rows]
    typical = _typical_background(view, index, plants)
    shares, chances, falls, maps = [], [], [], []
    for start in range(0, len(index), AT_ONCE):
        found = [plants.photo(view, i) for i in index[start : start + AT_ONCE]]
        images, targets = [image for image, _ in found], named[start : start + AT_ONCE]
        moved = [pasted(image, plant, typical) for image, plant in found]
        odds = log_odds(predictor.predict([*images, *moved]).probability, np.tile(targets, 2))
        as_they_are, when_moved = np.split(odds, 2)
        falls += list(as_they_are - when_moved)
        for heat, (_, plant) in zip(predictor.maps(images, targets), found, strict=True):
            away = ~widened(framed(plant, (MAP_SIDE, MAP_SIDE)), MARGIN)
            shares.append(share_inside(heat, away))
            chances.append(away.mean())
            maps.append(stretched(heat, STORED_SIDE))
    return OffPlant(
        index=index,
        predicted=named,
        share=np.array(shares),
        chance=np.array(chances),
        fall=np.array(falls),
        maps=np.array(maps),
        method=np.full(len(index), predictor.map_method),
    )


def _members_of_patterns(maps: np.ndarray, share: np.ndarray, seed: int) -> list[np.ndarray]:
    """The pattern with the most relevance off the plant comes first."""
    from plantbench.explain.patterns import patterns

    pattern = patterns(np.array([stretched(each, CLUSTERED_SIDE) for each in maps]), seed)
    members = [np.flatnonzero(pattern == each) for each in np.unique(pattern)]
    return sorted(members, key=lambda rows: -share[rows].mean())


@step
def suspects(folds: Sequence[OffPlant], view: View, plants: Plants, seed: int) -> Ranking:
    folds = [fold for fold in folds if len(fold.index)]
    if sum(len(fold.index) for fold in folds) < LEAST_RANKED:
        return empty(Ranking, measures={}, worst=0, method=None)
    pooled = OffPlant.joined(folds)
    order = np.argsort(-pooled.suspicion(), kind="stable")
    index, share, chance = pooled.index[order], pooled.share[order], pooled.chance[order]
    maps = pooled.maps[order]
    maps /= np.maximum(maps.sum(axis=(1, 2), keepdims=True), 1e-30)

    members, pattern = _members_of_patterns(maps, share, seed), np.empty(len(index), dtype=int)
    worst = np.arange(min(SHOWN, len(index)))
    shown = list(worst)
    for number, rows in enumerate(members):
        pattern[rows] = number
        distance = np.abs(maps[rows] - maps[rows].mean(axis=0)).sum(axis=(1, 2))
        shown += list(np.resize(rows[np.argsort(distance)], SHOWN_OF_PATTERN))
    found = [plants.photo(view, i) for i in index[shown]]
    figures = {
        "relevance_off_plant": share.mean(),
        "area_off_plant": chance.mean(),
        "suspicious_images": np.mean(share > chance),
    }
    return Ranking(
        measures=figures,
        index=index,
        predicted=pooled.predicted[order],
        share=share,
        chance=chance,
        fall=pooled.fall[order],
        pattern=pattern,
        pattern_map=np.array([maps[rows].mean(axis=0) for rows in members]),
        worst=len(worst),
        method=str(pooled.method[0]),
        shown_example=np.array(shown),
        maps=maps[shown],
        picture=np.array([small_picture(image) for image, _ in found]),
        plant=np.array([small_picture(plant) for _, plant in found]),
    )
