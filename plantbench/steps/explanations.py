"""Every attribution method on a network's held-out images, scored against their masks."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from plantbench.data.masks import lesions, plant_in
from plantbench.data.preprocess import framed
from plantbench.engine.task import Output, step
from plantbench.errors import InputError
from plantbench.explain import scores
from plantbench.stats.comparison import mean_over_groups
from plantbench.steps.data import Photos
from plantbench.steps.fitted import measures, restore
from plantbench.steps.network import Network

EDGES, INTEGRATED = "edges", "integrated_gradients"
WRONG_EXTRA = 1  # wrongly labelled images in each task, for the gallery and not for the scores
RANDOMISED_STEPS = 16  # a shuffled network has no completeness worth waiting for
SHOWN = 4  # images in a gallery
SCORES = ("lesion_share", "leaf_share", "pointing", "deletion", "randomised_correlation")
MAPS = "example method row column"


def with_steps(methods: dict[str, dict], steps: int) -> dict[str, dict]:
    return {
        name: {"steps": steps} if name == INTEGRATED else each for name, each in methods.items()
    }


def method_maps(
    model: Network,
    inputs: np.ndarray,
    targets: np.ndarray,
    methods: dict[str, dict],
) -> np.ndarray:
    """(N, methods + 1, H, W), signed; NaN for a method that has no rule for one of the layers.

    The last is the edge detector's.
    """
    maps = np.full((len(inputs), len(methods) + 1, *inputs.shape[1:3]), np.nan, np.float32)
    for place, (method, options) in enumerate(methods.items()):
        with suppress(InputError):
            maps[:, place] = model.signed_maps(inputs, targets, method, **options)
    maps[:, -1] = list(map(scores.edges, inputs))
    return maps


def heats_of(maps: np.ndarray, methods: Any) -> np.ndarray:
    """From one image's signed maps."""
    return np.array(list(map(scores.saliency, maps, [*methods, EDGES])))


def _choose(
    given: Photos, candidates: np.ndarray, wrong: np.ndarray, count: int
) -> list[list[int]]:
    """A fair sample of those with lesions, or else with masks, or else of all; and wrong ones."""

    def has_lesions(i: int) -> bool:
        return (mask := given.data.masks[i]) is not None and bool(lesions(mask).any())

    for suitable in (has_lesions, lambda i: bool(given.data.samples[i].mask), lambda _: True):
        if sample := list(islice(filter(suitable, candidates), count)):
            break
    rest = (i for i in candidates if wrong[i] and i not in sample)
    return [sample, list(islice(filter(suitable, rest), WRONG_EXTRA))]


def _randomised_correlations(
    model: Network, images: np.ndarray, maps: np.ndarray, methods: dict[str, dict], seed: int
) -> np.ndarray:
    """(N, methods + 1), and NaN where either map is empty, which would pass for no correlation."""
    from plantbench.explain.attribution.attribute import logits
    from plantbench.models.networks.finetune import randomised

    blind = np.full_like(maps, np.nan)
    with randomised(model.model, seed), suppress(InputError):
        # Its own choice of class, since some methods explain only a positive logit.
        targets = logits(model.model, images / np.float32(255))[:, model.outputs].argmax(1)
        blind = method_maps(model, images, targets, with_steps(methods, RANDOMISED_STEPS))
    found = np.full(maps.shape[:2], np.nan)
    for row, own, other in zip(found, maps, blind, strict=True):
        for method, pair in enumerate(
            np.stack([heats_of(own, methods), heats_of(other, methods)], 1)
        ):
            if (np.ptp(pair, axis=(1, 2)) > 0).all():
                row[method] = scores.rank_correlations(pair)[0, 1]
    return found


def _completeness_errors(
    model: Network, images: np.ndarray, targets: np.ndarray, integrated: np.ndarray
) -> np.ndarray:
    from plantbench.explain.attribution.attribute import logits

    ends = logits(model.model, np.concatenate([images, 0 * images[:1]]) / np.float32(255))
    rise = (ends[:-1] - ends[-1])[range(len(images)), model.outputs[targets]]
    return np.abs(integrated.sum((1, 2)) / rise - 1)


def _scores(
    model: Network,
    image: np.ndarray,
    plant: np.ndarray,
    lesion: np.ndarray,
    heats: np.ndarray,
    target: int,
    seed: int,
) -> np.ndarray:
    """(SCORES but the last, maps + 1). The last map is an even one, which scores chance."""
    heats = np.array([*np.nan_to_num(heats), np.zeros(plant.shape)])
    rng, unmasked = np.random.default_rng(seed), np.full(len(heats), np.nan)
    copies = [copy for heat in heats for copy in scores.deleted(image, plant, heat, rng)]
    probability = model.decide(np.array([image, *copies])).probability[:, target]
    return np.array(
        [
            [scores.share_inside(heat, lesion) for heat in heats] if lesion.any() else unmasked,
            [scores.share_inside(heat, plant) for heat in heats],
            [scores.points_inside(heat, lesion) for heat in heats] if lesion.any() else unmasked,
            probability[0] - probability[1:].reshape(len(heats), -1).mean(1),
        ]
    )


@step(version=3, gpu=True)
def explain(
    classifier: dict,
    predicted: np.ndarray,
    label: np.ndarray,
    fold: np.ndarray,
    test_fold: int,
    part: tuple[int, int],
    count: int,
    randomised: int,
    methods: dict[str, dict],
    seed: int,
    **photos: Any,
) -> Output:
    """For `count` images from one of so many `part`s of a fold. `methods` have their options."""
    given, model, named = Photos(**photos), restore(classifier), np.full(len(label), -1)
    named[fold == test_fold] = predicted
    candidates = np.random.default_rng(seed).permutation(np.flatnonzero(named >= 0))
    sample, extra = _choose(given, candidates[part[0] :: part[1]], named != label, count)
    if not sample:
        return {"index": None}
    index = np.array(sample + extra)
    images, targets = np.array([model.prepare(given.image(i)) for i in index]), named[index]
    masks = [
        m if (m := given.data.masks[i]) is None else framed(m, images.shape[1:3], model.pad)
        for i in index
    ]
    plants = np.array(list(map(plant_in, images, masks)))
    spots = np.array([np.zeros_like(plants[0]) if m is None else lesions(m) for m in masks])

    maps = method_maps(model, images, targets, methods)
    heats = np.array([heats_of(each, methods) for each in maps])
    refused = np.isnan(maps[0, :, 0, 0])
    found = np.full((len(index), len(SCORES), len(refused) + 1), np.nan)
    for i, arguments in enumerate(zip(images, plants, spots, heats, targets, strict=True)):
        found[i, :-1] = _scores(model, *arguments, seed + i)
    first = slice(min(randomised, len(sample)))
    found[first, -1, :-1] = _randomised_correlations(
        model, images[first], maps[first], methods, seed
    )
    found[first, -1, -1] = 0
    agreement = np.array(list(map(scores.rank_correlations, np.nan_to_num(heats))))
    errors = np.full(len(index), np.nan)
    if INTEGRATED in methods and not refused[[*methods].index(INTEGRATED)]:
        errors = _completeness_errors(model, images, targets, maps[:, [*methods].index(INTEGRATED)])
    return {
        "index": ("example", index),
        "predicted": ("example", targets),
        "sampled": ("example", np.arange(len(index)) < len(sample)),
        "found": ("example score method", np.where(refused, np.nan, found[..., :-1])),
        "chance": ("example score", found[..., -1]),
        "agreement": (
            "example method other_method",
            np.where(refused | refused[:, None], np.nan, agreement),
        ),
        "completeness_error": ("example", errors),
        "picture": ("example row column colour", images),
        "plant": ("example row column", plants),
        "lesion": ("example row column", spots),
        "maps": (MAPS, maps),
    }


def _galleries(quality: np.ndarray, right: np.ndarray, label: np.ndarray) -> list[list[int]]:
    """Right and well explained, right and poorly, wrong yet well.

    Each with a variety of classes.
    """
    order = np.argsort(-np.nan_to_num(quality, nan=-np.inf))
    good, poor = np.array_split(order[right[order]], 2)

    def varied(rows: np.ndarray) -> list[int]:
        earlier = [np.sum(label[rows[:place]] == label[i]) for place, i in enumerate(rows)]
        return rows[np.argsort(earlier, kind="stable")][:SHOWN].tolist()

    return [
        varied(good),
        varied(poor[::-1]),
        order[~right[order] & (quality[order] > 1)][:SHOWN].tolist(),
    ]


@step(version=1)
def explanation_scores(
    parts: list[Mapping[str, Any]], methods: list[str], label: np.ndarray, group: np.ndarray
) -> Output:
    """The means over all parts, with intervals, and the maps of the images worth showing."""
    parts, names = [part for part in parts if part["index"] is not None], [*methods, EDGES]

    def joined(field: str) -> np.ndarray:
        return np.concatenate([part[field] for part in parts])

    index, sampled, found, chance = map(joined, ("index", "sampled", "found", "chance"))
    mean, margin, level = np.full((3, *found.shape[1:]), np.nan)
    for score, method in np.ndindex(mean.shape):
        if (rows := sampled & ~np.isnan(found[:, score, method])).any():
            lead = mean_over_groups(
                found[rows, score, method] - chance[rows, score], group[index[rows]]
            )
            level[score, method] = chance[rows, score].mean()
            mean[score, method] = level[score, method] + lead.value
            margin[score, method] = lead.margin
    region = 0 if np.isfinite(mean[0]).any() else 1  # the lesion if there are any, else the leaf
    with warnings.catch_warnings(action="ignore"):  # of means of nothing
        # The odds of relevance inside the region, over those of chance, for the typical method.
        inside, area = np.nanmedian(found[:, region, :-1], axis=1), chance[:, region]
        quality = inside / (1 - inside + 1e-9) / (area / (1 - area + 1e-9))
    galleries = _galleries(quality, joined("predicted") == label[index], label[index])
    shown = [row for rows in galleries for row in rows]
    places = [(part, row) for part in parts for row in range(len(part["index"]))]

    def of_shown(field: str) -> np.ndarray:
        rows = [places[row][0][field][places[row][1]] for row in shown]
        return np.array(rows) if rows else parts[0][field][:0]

    figures = {
        f"{score}.{name}": mean[s, m]
        for s, score in enumerate(SCORES)
        for m, name in enumerate(names)
    }
    figures |= {f"{score}.chance": level[s, -1] for s, score in enumerate(SCORES)}
    return {
        **measures(**figures, worst_completeness_error=joined("completeness_error").max()),
        "method": ("method", names),
        "score": ("score", list(SCORES)),
        "mean": ("score method", mean),
        "margin": ("score method", margin),  # of the lead over chance
        "chance": ("score", level[:, -1]),
        "images": ("score", (~np.isnan(found[sampled, :, -1])).sum(0)),
        "agreement": ("method other_method", joined("agreement")[sampled].mean(0)),
        "gallery": ("example", np.repeat([0, 1, 2], list(map(len, galleries)))),
        "index": ("example", index[shown]),
        "predicted": ("example", joined("predicted")[shown]),
        "picture": ("example row column colour", of_shown("picture")),
        "plant": ("example row column", of_shown("plant")),
        "lesion": ("example row column", of_shown("lesion")),
        "maps": (MAPS, of_shown("maps")),
    }
