"""Plants on other backgrounds, and what a model makes of them."""

from collections.abc import Sequence
from itertools import chain
from typing import Annotated

import numpy as np

from plantbench.core.evaluation import Measured
from plantbench.core.labels import Truth
from plantbench.core.predictor import Predictor
from plantbench.core.view import View
from plantbench.data import backgrounds
from plantbench.data.preprocess import small_picture
from plantbench.engine.result import Result
from plantbench.engine.task import gpu_step, step
from plantbench.stats.comparison import mean_over_groups

VARIANTS = ("original", "within", "between", "blank")
SHOWN = 4  # plants
Images = Annotated[np.ndarray, "image row column colour"]


class Swaps(Result):
    index: Annotated[np.ndarray, "image"]
    original: Images
    within: Images  # on a background of its own class
    between: Images  # on the donor's, which is of another class
    blank: Images
    donor: Images
    donor_label: Annotated[np.ndarray, "image"]

    def variants(self) -> list[np.ndarray]:
        return [self.original, self.within, self.between, self.blank]


class SwapPictures(Result):
    place = "swaps/pictures"

    picture: Annotated[np.ndarray, "variant example row column colour"]


class SwapPredictions(Result):
    predicted: Annotated[np.ndarray, "variant image"]


class SwapScores(Measured):
    place = "reliance"

    images: int


@step
def swaps(
    view: View, truth: Truth, side: np.ndarray, count: int, shape: tuple[int, int], seed: int
) -> Swaps:
    """Plant and donor are both on this `side` of a split, and if possible in other groups."""
    rng, pool = np.random.default_rng(seed), np.flatnonzero(side)
    index = np.sort(rng.permutation(pool)[:count])
    original, within, between, blank, donor = np.empty((5, len(index), *shape, 3), dtype=np.uint8)
    donor_label = np.empty(len(index), dtype=int)

    def donor_for(i: int, of_its_class: bool) -> int:
        same, apart = truth.label[pool] == truth.label[i], truth.group[pool] != truth.group[i]
        wanted = same if of_its_class else ~same
        return rng.choice(next(pool[each] for each in (wanted & apart, wanted, same) if each.any()))

    for row, i in enumerate(index):
        image, plant = view.with_plant(i, shape)
        alike, unlike = donor_for(i, of_its_class=True), donor_for(i, of_its_class=False)
        donor[row], donors_plant = view.with_plant(unlike, shape)
        own_kind = backgrounds.without_plant(*view.with_plant(alike, shape))
        other_kind = backgrounds.without_plant(donor[row], donors_plant)
        original[row], donor_label[row] = image, truth.label[unlike]
        within[row] = backgrounds.pasted(image, plant, own_kind)
        between[row] = backgrounds.pasted(image, plant, other_kind)
        blank[row] = backgrounds.pasted(image, plant, backgrounds.blank(image))
    return Swaps(
        index=index,
        original=original,
        within=within,
        between=between,
        blank=blank,
        donor=donor,
        donor_label=donor_label,
    )


@step
def swap_pictures(made: Swaps) -> SwapPictures:
    rows = np.linspace(0, len(made.index) - 1, SHOWN).astype(int)
    pictures = [[small_picture(image) for image in stack[rows]] for stack in made.variants()]
    return SwapPictures(picture=np.array(pictures))


@gpu_step
def on_swaps(predictor: Predictor, made: Swaps) -> SwapPredictions:
    predicted = predictor.predict(chain.from_iterable(made.variants())).predicted
    return SwapPredictions(predicted=predicted.reshape(len(VARIANTS), -1))


@step
def reliance(
    made: Sequence[Swaps], predicted: Sequence[np.ndarray], truth: Truth, alpha: float
) -> SwapScores:
    """Pasting costs accuracy by itself, so a swap between classes is judged against one within."""
    index = np.concatenate([each.index for each in made])
    donor_label = np.concatenate([each.donor_label for each in made])
    named = dict(zip(VARIANTS, np.hstack(predicted), strict=True))
    right = {variant: (named[variant] == truth.label[index]).astype(float) for variant in VARIANTS}
    loss = mean_over_groups(right["within"] - right["between"], truth.group[index])
    p = loss.test.pvalue / 2 if loss.value > 0 else 1 - loss.test.pvalue / 2
    figures = {f"accuracy_{variant}": right[variant].mean() for variant in VARIANTS} | {
        "swap_loss": loss.value,
        "swap_loss_margin": loss.margin,
        "swap_p": p,
        "follows_background": np.mean(named["between"] == donor_label),
        "uses_background": p <= alpha,
    }
    return SwapScores(images=len(index), measures=figures)
