"""Images that have another's cues, and how far a model follows those."""

from collections.abc import Sequence

import numpy as np

from plantbench.checks.acquisition.cues import (
    IMITABLE,
    JPEG,
    LIGHT,
    NOISE,
    SHARPNESS,
    SIZE,
    Cues,
)
from plantbench.checks.acquisition.steps import CueTest
from plantbench.checks.exchange import Donors, Exchanged, Following, judged
from plantbench.core.labels import Truth
from plantbench.core.plants import Plants
from plantbench.core.verdict import Answer, flag
from plantbench.core.view import View
from plantbench.data import acquisition
from plantbench.data.dataset import LARGEST_INPUT
from plantbench.data.preprocess import at_most, framed
from plantbench.engine.task import step


class CueFollowing(Following):
    place = "cue_reliance"


@step
def cue_swaps(
    view: View, plants: Plants, shards: Sequence[Cues], test: CueTest, donors: Donors
) -> Exchanged:
    """Images with their donors' values of the cues that give the label away."""
    found, kinds = Cues.in_order(shards), test.imitated
    rng, usable = np.random.default_rng(donors.seed), np.full(len(view), bool(kinds))
    if {SHARPNESS, NOISE, LIGHT} & set(kinds):
        usable = ~np.isnan(found.sharpness)
    size, is_whole = found.reduced_size, found.reduction == 1
    if kinds == [JPEG]:
        usable = is_whole

    def like(donor: int, i: int, image: np.ndarray) -> np.ndarray:
        if SHARPNESS in kinds:
            plant = framed(plants.mask(i), image.shape[:2])
            image = acquisition.with_sharpness(image, plant, found.sharpness[donor])
        if LIGHT in kinds:
            image = acquisition.with_light(image, found.light[i], found.light[donor])
        if SIZE in kinds:
            image = acquisition.with_scale(image, size[donor] / size[i])
        if NOISE in kinds:
            image = acquisition.with_noise(image, found.noise[i], found.noise[donor], rng)
        if JPEG in kinds and is_whole[i]:
            image = acquisition.with_coarseness(image, found.coarseness[i], found.coarseness[donor])
        return framed(image, plants.shape)

    chosen = np.array(list(donors.chosen(usable)), dtype=int).reshape(-1, 3)
    original, within, between = np.empty((3, len(chosen), *plants.shape, 3), dtype=np.uint8)
    for row, (i, alike, unlike) in enumerate(chosen):
        image = at_most(view.image(i), LARGEST_INPUT)
        original[row] = framed(image, plants.shape)
        within[row], between[row] = like(alike, i, image), like(unlike, i, image)
    return Exchanged(
        index=chosen[:, 0], donors=chosen[:, 1:], original=original, within=within, between=between
    )


@step
def cue_reliance(
    made: Sequence[Exchanged],
    predicted: Sequence[np.ndarray],
    test: CueTest,
    truth: Truth,
    alpha: float,
) -> CueFollowing:
    images, found = sum(len(each.index) for each in made), judged(made, predicted, truth, alpha)
    if found is None:
        # A cue that says nothing about the label can't have been learned from these images.
        answer: Answer = "no" if test.answer == "no" else "unknown"
        measures = flag("uses_acquisition", answer)
        return CueFollowing(images=0, answer=answer, doubt="nothing to exchange", measures=measures)
    answer = found.answer
    if answer == "no" and not set(test.telling) & set(IMITABLE):
        answer = "unknown"  # a camera may show in ways that aren't imitated
    original, within, between = found.accuracies
    figures = {
        "cue_accuracy_original": original,
        "cue_accuracy_within": within,
        "cue_accuracy_between": between,
        "cue_loss": found.loss,
        "cue_loss_margin": found.margin,
        "cue_p": found.p,
    }
    measures = figures | flag("uses_acquisition", answer)
    return CueFollowing(images=images, answer=answer, doubt=found.doubt, measures=measures)
