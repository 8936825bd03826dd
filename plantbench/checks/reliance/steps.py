"""Plants on other backgrounds, and what a model makes of them."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from plantbench.checks.exchange import Donors, Exchanged, Following, Images, judged
from plantbench.checks.giveaway import LEAST_USABLE
from plantbench.core.labels import Truth
from plantbench.core.plants import Plants
from plantbench.core.verdict import flag
from plantbench.core.view import View
from plantbench.data import backgrounds
from plantbench.data.preprocess import SMALL_PICTURE, small_picture
from plantbench.engine.result import Result
from plantbench.engine.task import step

VARIANTS = ("original", "within", "between", "blank")
SHOWN = 4  # plants


class Swaps(Exchanged):
    blank: Images
    donor: Images  # of the other class

    def variants(self) -> list[np.ndarray]:
        return [*super().variants(), self.blank]


class SwapPictures(Result):
    place = "swaps/pictures"

    picture: Annotated[np.ndarray, "variant example row column colour"]


class SwapScores(Following):
    place = "reliance"


@step
def swaps(view: View, plants: Plants, donors: Donors) -> Swaps:
    chosen = np.array(list(donors.chosen(plants.are_known(view.index))), dtype=int).reshape(-1, 3)
    original, within, between, blank, donor = np.empty((5, len(chosen), *plants.shape, 3), np.uint8)
    for row, (i, alike, unlike) in enumerate(chosen):
        image, plant = plants.photo(view, i)
        donor[row], donors_plant = plants.photo(view, unlike)
        own_kind = backgrounds.without_plant(*plants.photo(view, alike))
        other_kind = backgrounds.without_plant(donor[row], donors_plant)
        original[row] = image
        within[row] = backgrounds.pasted(image, plant, own_kind)
        between[row] = backgrounds.pasted(image, plant, other_kind)
        blank[row] = backgrounds.pasted(image, plant, backgrounds.blank(image))
    return Swaps(
        index=chosen[:, 0],
        original=original,
        within=within,
        between=between,
        blank=blank,
        donor=donor,
        donors=chosen[:, 1:],
    )


@step
def swap_pictures(made: Swaps) -> SwapPictures:
    rows = np.linspace(0, len(made.index) - 1, min(SHOWN, len(made.index))).astype(int)
    pictures = [[small_picture(image) for image in stack[rows]] for stack in made.variants()]
    shape = len(VARIANTS), len(rows), *SMALL_PICTURE, 3
    return SwapPictures(picture=np.array(pictures, np.uint8).reshape(shape))


@step
def reliance(
    made: Sequence[Swaps],
    predicted: Sequence[np.ndarray],
    plants: Plants,
    truth: Truth,
    alpha: float,
) -> SwapScores:
    images, found = sum(len(each.index) for each in made), judged(made, predicted, truth, alpha)
    if found is None or plants.are_known(np.arange(len(truth.label))).mean() < LEAST_USABLE:
        return SwapScores(images=images, answer="unknown", doubt="nothing to exchange", measures={})
    accuracies = zip(VARIANTS, found.accuracies, strict=True)
    figures = {f"accuracy_{variant}": accuracy for variant, accuracy in accuracies} | {
        "swap_loss": found.loss,
        "swap_loss_margin": found.margin,
        "swap_p": found.p,
        "follows_background": found.follows,
    }
    measures = figures | flag("uses_background", found.answer)
    return SwapScores(images=images, answer=found.answer, doubt=found.doubt, measures=measures)
