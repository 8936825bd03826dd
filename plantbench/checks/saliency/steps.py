"""The first paper's maps of a network's decisions, and its test of any map's pixels."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from PIL import Image

from plantbench.core.evaluation import Evaluation
from plantbench.core.view import View
from plantbench.data.masks import vegetation, widened
from plantbench.data.preprocess import thumbnail
from plantbench.engine.result import Result
from plantbench.engine.task import gpu_step, step
from plantbench.explain.scores import share_inside
from plantbench.models.vgg16_paper.model import PaperVGG16Predictor


class Significance(Result):
    p: Annotated[np.ndarray, "map row column"]
    p_adjusted: Annotated[np.ndarray, "map row column"]


class DecisionMaps(Result):
    place = "lrp"

    repeat: int
    fold: int
    index: Annotated[np.ndarray, "example"]
    predicted: Annotated[np.ndarray, "example"]
    maps: Annotated[np.ndarray, "example row column"]


class Photographs(Result):
    place = "lrp_images"

    picture: Annotated[np.ndarray, "example picture_row picture_column colour"]
    plant: Annotated[np.ndarray, "example row column"]
    on_plant: Annotated[np.ndarray, "example"]
    on_plant_by_chance: Annotated[np.ndarray, "example"]


@gpu_step
def significance(maps: np.ndarray, permutations: int, seed: int) -> Significance:
    from plantbench.explain.saliency import saliency_test

    test = saliency_test(maps, permutations, seed)
    return Significance(p=test.p, p_adjusted=test.p_adjusted)


@gpu_step
def lrp(
    pixels: np.ndarray, predictors: Sequence[Sequence[PaperVGG16Predictor]], scores: Evaluation
) -> DecisionMaps:
    """For the test images of the best fold in the best repeat."""
    repeat = int(scores.accuracy.argmax())
    fold = int(scores.fold_accuracy[repeat].argmax())
    index = np.flatnonzero(scores.fold_of[repeat] == fold)
    predicted = scores.predicted[repeat, index]
    maps = predictors[repeat][fold].relevance(pixels[index], predicted)
    return DecisionMaps(repeat=repeat, fold=fold, index=index, predicted=predicted, maps=maps)


@step
def photographs(view: View, index: np.ndarray, maps: np.ndarray) -> Photographs:
    """The explained images, and the share of each map on the plant: its mask, or what is green."""
    side, pictures, plants = maps.shape[1], [], []
    for image, mask in map(view.photo, index):
        pictures.append(thumbnail(image, 2 * side))
        if mask is None:
            plants.append(vegetation(thumbnail(pictures[-1], side)))
        else:
            plants.append(np.asarray(Image.fromarray(mask > 0).resize((side, side))))
    near = np.array([widened(plant) for plant in plants])  # a network sees a leaf by its edge
    shares = [share_inside(np.maximum(each, 0), own) for each, own in zip(maps, near, strict=True)]
    return Photographs(
        picture=np.array(pictures),
        plant=np.array(plants),
        on_plant=np.array(shares),
        on_plant_by_chance=near.mean(axis=(1, 2)),
    )
