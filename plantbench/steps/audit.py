"""Whether the data give the label away around the plant, and whether a model makes use of that."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from plantbench.data import backgrounds
from plantbench.data.masks import overlap, segment
from plantbench.data.preprocess import framed
from plantbench.data.splits import sides
from plantbench.engine.task import Output, step
from plantbench.stats.comparison import mean_over_groups
from plantbench.stats.shortcut import permutation_test
from plantbench.steps.data import Photos
from plantbench.steps.fitted import Classifier, measures, restore
from plantbench.steps.shards import Shards, gathered

VARIANTS = ("original", "within", "between", "blank")
MASKS_SHOWN, MASKS_COMPARED, PICTURE_SIDE = 16, 500, 96


@step(version=1)
def segmentation(shape: list[int], **photos: Any) -> Output:
    """Examples of the masks in use, and how well the automatic ones match any that were given."""
    given, square = Photos(**photos), (PICTURE_SIDE, PICTURE_SIDE)
    order = np.random.default_rng(0).permutation(len(given.data))
    masked = [i for i in order if given.data.samples[i].mask]
    compared = (given.with_plant(i, shape) for i in sorted(masked[:MASKS_COMPARED]))
    overlaps = [overlap(segment(image), plant) for image, plant in compared] or [np.nan]
    shown = [given.with_plant(i, shape) for i in order[:MASKS_SHOWN]]
    return {
        **measures(mask_overlap=np.mean(overlaps), worst_mask_overlap=np.min(overlaps)),
        "masked": len(masked),
        "picture": ("example row column colour", [framed(image, square) for image, _ in shown]),
        "plant": ("example row column", [framed(plant, square) for _, plant in shown]),
    }


@step(version=1)
def shortcut_test(
    features: Shards,
    label: np.ndarray,
    group: np.ndarray,
    fold: np.ndarray,
    seeds: list[int],
    permutations: int,
    alpha: float,
) -> Output:
    x = gathered(features, np.ones(len(label), dtype=bool))
    p, accuracy = permutation_test(x, label, group, fold, permutations, seeds)
    return {
        **measures(
            shortcut_in_data=p <= alpha,
            shortcut_p=p,
            shuffled_balanced_accuracy=accuracy[1:].mean(),
        ),
        "observed": float(accuracy[0]),
        "shuffled": ("shuffle", accuracy[1:]),
        "images_without_background": int(np.sum(~x.any(1))),
    }


@step(version=1)
def swaps(
    label: np.ndarray,
    group: np.ndarray,
    fold: np.ndarray,
    test_fold: int,
    held_out: bool,
    count: int,
    shape: list[int],
    seed: int,
    **photos: Any,
) -> Output:
    """Plants on other backgrounds.

    Plant and donor are on one side of the split, in other groups.
    """
    given, rng = Photos(**photos), np.random.default_rng(seed)
    pool = np.flatnonzero(sides(fold, test_fold)[held_out])
    index, donors = np.sort(rng.permutation(pool)[:count]), []
    made = np.empty((len(VARIANTS) + 1, len(index), *shape, 3), dtype=np.uint8)
    for row, i in enumerate(index):
        image, plant = given.with_plant(i, shape)
        made[0, row] = image
        made[3, row] = backgrounds.pasted(image, plant, backgrounds.blank(image))
        same, apart = label[pool] == label[i], group[pool] != group[i]
        for variant, wanted in [(1, same), (2, ~same)]:
            donor = rng.choice(next(pool[m] for m in (wanted & apart, wanted, same) if m.any()))
            made[-1, row], its_plant = given.with_plant(donor, shape)
            background = backgrounds.without_plant(made[-1, row], its_plant)
            made[variant, row] = backgrounds.pasted(image, plant, background)
        donors.append(donor)
    stacks = zip([*VARIANTS, "donor"], made, strict=True)
    return {
        "index": ("image", index),
        "donor_label": ("image", label[donors]),
        **{name: ("image row column colour", stack) for name, stack in stacks},
    }


@step(version=1)
def swap_pictures(swaps: Mapping[str, Any]) -> Output:
    rows = np.linspace(0, len(swaps["index"]) - 1, 4).astype(int)
    square = (PICTURE_SIDE, PICTURE_SIDE)
    pictures = [[framed(image, square) for image in swaps[name][rows]] for name in VARIANTS]
    return {"picture": ("variant example row column colour", pictures)}


@step(version=2, gpu=True)
def on_swaps(classifier: dict, swaps: Mapping[str, Any]) -> Output:
    model: Classifier = restore(classifier)
    predicted = model.classify(image for name in VARIANTS for image in swaps[name]).predicted
    return {"predicted": ("variant image", predicted.reshape(len(VARIANTS), -1))}


@step(version=1)
def reliance(
    swaps: Sequence[Mapping[str, Any]],
    predicted: list[np.ndarray],
    label: np.ndarray,
    group: np.ndarray,
    alpha: float,
) -> Output:
    """Pasting costs accuracy by itself, so a swap between classes is judged against one within."""
    index, donor = (np.concatenate([each[f] for each in swaps]) for f in ("index", "donor_label"))
    named = np.hstack(predicted)
    right = 1.0 * (named == label[index])
    loss = mean_over_groups(right[1] - right[2], group[index])
    p = loss.test.pvalue / 2 if loss.value > 0 else 1 - loss.test.pvalue / 2
    return {
        "images": len(index),
        **measures(
            **{f"accuracy_{name}": row.mean() for name, row in zip(VARIANTS, right, strict=True)},
            swap_loss=loss.value,
            swap_loss_margin=loss.margin,
            swap_p=p,
            follows_background=np.mean(named[2] == donor),
            uses_background=p <= alpha,
        ),
    }


@step(version=1, gpu=True)
def plant_factors(classifier: dict, swaps: Mapping[str, Any], features: np.ndarray) -> Output:
    """Zeroes the features that follow a pasted image's background more than its plant."""
    model = restore(classifier)
    own, pasted, donor = (
        np.concatenate(list(map(model.features, model.prepared(swaps[name]))))
        for name in ("original", "between", "donor")
    )
    by_background, by_plant = (np.mean((pasted - other) ** 2, axis=0) for other in (own, donor))
    share = by_background / np.maximum(by_background + by_plant, 1e-300)
    return {
        "background_share": ("feature", share),
        "features": ("image feature", features * (share <= 0.5)),
    }


@step(version=1)
def background_factors(
    shares: list[np.ndarray],
    fitted: list[dict],
    before: Mapping[str, Any],
    after: Mapping[str, Any],
) -> Output:
    """Counted among the factors that each fold's classifier uses.

    Those listed are the first fold's.
    """
    used = [share[fit.get("selected", [])] for share, fit in zip(shares, fitted, strict=True)]
    return {
        "factor": ("factor", np.array(fitted[0].get("selected", []), dtype=int)),
        "background_share": ("factor", used[0]),
        **measures(
            factors_used=np.mean(list(map(len, used))),
            background_factors=np.mean([np.sum(share > 0.5) for share in used]),
            accuracy_with_background_factors=before["accuracy"][0],
            accuracy_without_background_factors=after["accuracy"][0],
        ),
    }
