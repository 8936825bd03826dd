"""The masks that the audit rests on, and the test of the background alone."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from scipy.spatial import KDTree

from plantbench.backends.plant_finder import find_plant_by
from plantbench.backends.weights import Weights
from plantbench.checks.giveaway import Giveaway, Permutations
from plantbench.core.evaluation import Measured
from plantbench.core.labels import Truth
from plantbench.core.plants import Plants
from plantbench.core.shards import Shard, Shards, gathered
from plantbench.core.verdict import flag
from plantbench.core.view import View
from plantbench.data.backgrounds import between_leaves, levels
from plantbench.data.masks import overlap
from plantbench.data.preprocess import framed, small_picture
from plantbench.engine.task import gpu_step, step

MASKS_SHOWN, MASKS_COMPARED = 16, 100
ALIKE = 20  # images of about one size


class Segmentation(Measured):
    place = "segmentation"

    masked: int  # images that came with a mask
    picture: Annotated[np.ndarray, "example row column colour"]
    plant: Annotated[np.ndarray, "example row column"]  # empty where it isn't known


class ShortcutTest(Giveaway):
    place = "shortcut"

    images_without_background: int
    tells_between_leaves: bool | None = None  # which is asked only before a "no"


@gpu_step
def segmentation(view: View, plants: Plants, weights: Weights | None) -> Segmentation:
    """Examples of the masks in use, and how well the automatic ones match any that were given."""
    order = np.random.default_rng(0).permutation(len(view))
    masked = [i for i in order if view.has_mask(i)]
    compared = sorted(i for i in masked[:MASKS_COMPARED] if plants.are_known(np.array([i])))
    overlaps = [
        0 if found is None else overlap(framed(found, plants.shape), plants.mask(i))
        for i, found in zip(
            compared, find_plant_by(map(view.image, compared), weights), strict=True
        )
    ] or [np.nan]
    shown, nothing = order[:MASKS_SHOWN], np.zeros(plants.shape, dtype=bool)
    pairs = zip(shown, plants.are_known(shown), strict=True)
    return Segmentation(
        measures={"mask_overlap": float(np.mean(overlaps)), "worst_mask_overlap": min(overlaps)},
        masked=len(masked),
        picture=np.array([small_picture(view.image(i)) for i in shown]),
        plant=np.array([small_picture(plants.mask(i) if known else nothing) for i, known in pairs]),
    )


@step
def gaps(view: View, plants: Plants) -> Shard:
    values = [
        between_leaves(*plants.photo(view, i)) if is_known else np.zeros(6)
        for i, is_known in enumerate(plants.are_known(view.index))
    ]
    return Shard(index=view.index, values=np.array(values))


@step
def sizes(view: View) -> Shard:
    return Shard(index=view.index, values=view.data.sizes(range(len(view))))


def _apart_from_size(x: np.ndarray, size: np.ndarray, known: np.ndarray) -> list[np.ndarray]:
    """Resizing changes the grain, and the scatter of colours, by how large an image was.

    These views of `x` show neither. They only say which values are above the usual ones: among all
    the `known` images, and among those of about its size.
    """
    place = np.log(size) + np.random.default_rng(0).normal(0, 1e-4, size.shape)  # breaks ties
    _, nearest = KDTree(place[known]).query(place, range(1, 1 + min(ALIKE, known.sum())))
    for_its_size = np.column_stack([np.median(each[nearest], axis=1) for each in x[known].T])
    return [np.sign(levels(x - np.median(x[known], axis=0))), np.sign(x - for_its_size)]


@step
def shortcut_test(
    features: Shards, in_gaps: Shards, image_sizes: Shards, truth: Truth, permutations: Permutations
) -> ShortcutTest:
    everyone = np.ones(len(truth.label), dtype=bool)
    x = gathered(features, everyone)
    usable = np.count_nonzero(x, axis=1) > 0
    found = permutations.test(x, usable, truth)
    if found.answer == "yes" and np.ptp(size := gathered(image_sizes, everyone), axis=0).any():
        known = usable & (permutations.own_split.train if permutations.own_split else True)
        retests = (permutations.test(y, usable, truth) for y in _apart_from_size(x, size, known))
        if not any(each.answer == "yes" for each in retests):
            found = found.doubted("size")
    # The gaps also show a plant's own shadows, so they can deny a "no" but can't give a "yes".
    tells = False
    if found.answer == "no":
        tells = permutations.first_test(gathered(in_gaps, everyone), usable, truth).answer == "yes"
        found = replace(found, answer="unknown" if tells else "no")
    measures = found.measures | flag("shortcut_in_data", found.answer or "unknown")
    found = replace(found, measures=measures | {"shortcut_p": found.p or np.nan})
    return ShortcutTest(
        **vars(found), images_without_background=int(np.sum(~usable)), tells_between_leaves=tells
    )
