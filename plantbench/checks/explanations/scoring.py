"""Every attribution method on some held-out images, scored against their masks."""

from contextlib import suppress
from itertools import islice
from typing import Annotated

import numpy as np

from plantbench.checks.explanations.methods import INTEGRATED, heats_of, method_maps, with_steps
from plantbench.core.predictor import Attributable
from plantbench.core.rows import Rows, empty
from plantbench.core.settings import MethodOptions
from plantbench.core.view import View
from plantbench.data.masks import lesions, plant_in
from plantbench.engine.result import Result
from plantbench.engine.task import gpu_step
from plantbench.errors import InputError
from plantbench.explain import scores
from plantbench.plumbing.record import Record

WRONG_EXTRA = 1  # wrongly labelled images in each task, for the gallery and not for the scores
RANDOMISED_STEPS = 16  # a shuffled network has no completeness worth waiting for
SCORES = ("lesion_share", "leaf_share", "pointing", "deletion", "randomised_correlation")
LESION, LEAF, POINTING, DELETION, RANDOMISED = range(len(SCORES))


class Portion(Record):
    """One task's part of a fold's test images."""

    number: int
    of: int
    count: int  # images to explain
    randomised: int  # of those, to explain with shuffled weights too


class Illustrated(Result):
    index: Annotated[np.ndarray, "example"]
    predicted: Annotated[np.ndarray, "example"]
    picture: Annotated[np.ndarray, "example row column colour"]
    plant: Annotated[np.ndarray, "example row column"]
    lesion: Annotated[np.ndarray, "example row column"]
    maps: Annotated[np.ndarray, "example method row column"]


class Attributions(Illustrated, Rows):
    """All its arrays are empty if the portion has no image."""

    sampled: Annotated[np.ndarray, "example"]
    found: Annotated[np.ndarray, "example score method"]
    chance: Annotated[np.ndarray, "example score"]
    agreement: Annotated[np.ndarray, "example method other_method"]
    completeness_error: Annotated[np.ndarray, "example"]


def _choose(
    view: View, candidates: np.ndarray, wrong: np.ndarray, count: int
) -> tuple[list[int], list[int]]:
    """A fair sample of those with lesions, or else with masks, or else of all; and wrong ones."""

    def has_lesions(i: int) -> bool:
        mask = view.mask(i)
        return mask is not None and bool(lesions(mask).any())

    for suitable in (has_lesions, view.has_mask, lambda _: True):
        if sample := list(islice(filter(suitable, candidates), count)):
            break
    rest = (i for i in candidates if wrong[i] and i not in sample)
    return sample, list(islice(filter(suitable, rest), WRONG_EXTRA))


def _regions(
    mask: np.ndarray | None, image: np.ndarray, predictor: Attributable
) -> tuple[np.ndarray, np.ndarray]:
    """The plant and the lesions in a prepared image."""
    if mask is None:
        plant = plant_in(image, None)
        return plant, np.zeros_like(plant)
    mask = predictor.prepared_mask(mask, image.shape[:2])
    return plant_in(image, mask), lesions(mask)


def _placement_and_deletion(
    predictor: Attributable,
    image: np.ndarray,
    regions: tuple[np.ndarray, np.ndarray],
    heats: np.ndarray,
    target: int,
    seed: int,
) -> np.ndarray:
    """(SCORES, maps + 1), without the randomised. The last map is even, and so scores chance."""
    (plant, lesion), rng = regions, np.random.default_rng(seed)
    heats = np.array([*np.nan_to_num(heats), np.zeros(plant.shape)])
    copies = [copy for heat in heats for copy in scores.deleted(image, plant, heat, rng)]
    probability = predictor.decide(np.array([image, *copies])).probability[:, target]
    found = np.full((len(SCORES), len(heats)), np.nan)
    found[LEAF] = [scores.share_inside(heat, plant) for heat in heats]
    found[DELETION] = probability[0] - probability[1:].reshape(len(heats), -1).mean(axis=1)
    if lesion.any():
        found[LESION] = [scores.share_inside(heat, lesion) for heat in heats]
        found[POINTING] = [scores.points_inside(heat, lesion) for heat in heats]
    return found


def _randomised_correlations(
    predictor: Attributable, images: np.ndarray, maps: np.ndarray, methods: MethodOptions, seed: int
) -> np.ndarray:
    """(N, methods + 1), and NaN where either map is empty, which would pass for no correlation."""
    blind = np.full_like(maps, np.nan)
    with predictor.randomised(seed), suppress(InputError):
        # Its own choice of class, since some methods explain only a positive logit.
        targets = predictor.logits(images).argmax(axis=1)
        blind = method_maps(predictor, images, targets, with_steps(methods, RANDOMISED_STEPS))
    found = np.full(maps.shape[:2], np.nan)
    for row, own, other in zip(found, maps, blind, strict=True):
        pairs = np.stack([heats_of(own, methods), heats_of(other, methods)], axis=1)
        for method, pair in enumerate(pairs):
            if (np.ptp(pair, axis=(1, 2)) > 0).all():
                row[method] = scores.rank_correlations(pair)[0, 1]
    return found


def _completeness_errors(
    predictor: Attributable, images: np.ndarray, targets: np.ndarray, integrated: np.ndarray
) -> np.ndarray:
    black = np.zeros_like(images[:1])
    logits = predictor.logits(np.concatenate([images, black]))
    rise = (logits[:-1] - logits[-1])[range(len(images)), targets]
    return np.abs(integrated.sum(axis=(1, 2)) / rise - 1)


@gpu_step
def attributions(
    predictor: Attributable,
    predicted: np.ndarray,
    view: View,
    label: np.ndarray,
    test: np.ndarray,
    portion: Portion,
    methods: MethodOptions,
    seed: int,
) -> Attributions:
    named = np.full(len(label), -1)
    named[test] = predicted
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(test))
    candidates = shuffled[portion.number :: portion.of]
    sample, extra = _choose(view, candidates, named != label, portion.count)
    if not sample:
        return empty(Attributions)
    index = np.array(sample + extra)
    images, targets = np.array([predictor.prepare(view.image(i)) for i in index]), named[index]
    regions = [
        _regions(view.mask(i), image, predictor) for i, image in zip(index, images, strict=True)
    ]

    maps = method_maps(predictor, images, targets, methods)
    heats = np.array([heats_of(each, methods) for each in maps])
    refused = np.isnan(maps[0]).any(axis=(1, 2))
    scored = np.array(
        [
            _placement_and_deletion(
                predictor, images[i], regions[i], heats[i], targets[i], seed + i
            )
            for i in range(len(index))
        ]
    )
    found, chance = scored[..., :-1], scored[..., -1]
    first = min(portion.randomised, len(sample))
    found[:first, RANDOMISED] = _randomised_correlations(
        predictor, images[:first], maps[:first], methods, seed
    )
    chance[:first, RANDOMISED] = 0

    agreement = np.array([scores.rank_correlations(each) for each in np.nan_to_num(heats)])
    errors = np.full(len(index), np.nan)
    for place, method in enumerate(methods):
        if method == INTEGRATED and not refused[place]:
            errors = _completeness_errors(predictor, images, targets, maps[:, place])
    return Attributions(
        index=index,
        predicted=targets,
        picture=images,
        plant=np.array([plant for plant, _ in regions]),
        lesion=np.array([lesion for _, lesion in regions]),
        maps=maps,
        sampled=np.arange(len(index)) < len(sample),
        found=np.where(refused, np.nan, found),
        chance=chance,
        agreement=np.where(refused | refused[:, None], np.nan, agreement),
        completeness_error=errors,
    )
