"""The masks that the audit rests on, and the test of the background alone."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from plantbench.core.evaluation import Measured
from plantbench.core.labels import Truth
from plantbench.core.shards import Shards, gathered
from plantbench.core.split import Split, fold_of
from plantbench.core.view import View
from plantbench.data.masks import overlap, segment
from plantbench.data.preprocess import small_picture
from plantbench.engine.task import step
from plantbench.stats.shortcut import permutation_test

MASKS_SHOWN, MASKS_COMPARED = 16, 500


class Segmentation(Measured):
    place = "segmentation"

    masked: int  # images that came with a mask
    picture: Annotated[np.ndarray, "example row column colour"]
    plant: Annotated[np.ndarray, "example row column"]


class ShortcutTest(Measured):
    place = "shortcut"

    observed: float  # balanced accuracy
    shuffled: Annotated[np.ndarray, "shuffle"]
    images_without_background: int


@step
def segmentation(view: View, shape: tuple[int, int]) -> Segmentation:
    """Examples of the masks in use, and how well the automatic ones match any that were given."""
    order = np.random.default_rng(0).permutation(len(view))
    masked = [i for i in order if view.has_mask(i)]
    compared = (view.with_plant(i, shape) for i in sorted(masked[:MASKS_COMPARED]))
    overlaps = [overlap(segment(image), plant) for image, plant in compared] or [np.nan]
    shown = [view.with_plant(i, shape) for i in order[:MASKS_SHOWN]]
    return Segmentation(
        measures={"mask_overlap": float(np.mean(overlaps)), "worst_mask_overlap": min(overlaps)},
        masked=len(masked),
        picture=np.array([small_picture(image) for image, _ in shown]),
        plant=np.array([small_picture(plant) for _, plant in shown]),
    )


@step
def shortcut_test(
    features: Shards,
    truth: Truth,
    splits: Sequence[Split],
    seeds: Sequence[int],
    permutations: int,
    alpha: float,
) -> ShortcutTest:
    x, fold = gathered(features, np.ones(len(truth.label), dtype=bool)), fold_of(splits)
    p, accuracy = permutation_test(x, truth.label, truth.group, fold, permutations, list(seeds))
    observed, shuffled = accuracy[0], accuracy[1:]
    figures = {
        "shortcut_in_data": p <= alpha,
        "shortcut_p": p,
        "shuffled_balanced_accuracy": shuffled.mean(),
    }
    return ShortcutTest(
        measures=figures,
        observed=observed,
        shuffled=shuffled,
        images_without_background=int(np.sum(~x.any(axis=1))),
    )
