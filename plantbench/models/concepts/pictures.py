"""Where each selected concept of one fit fires most, and some of its decisions."""

from typing import Annotated

import numpy as np

from plantbench.core.predictor import stretched
from plantbench.core.shards import Shards, gathered
from plantbench.data.preprocess import framed
from plantbench.engine.result import Result
from plantbench.engine.task import step
from plantbench.models.concepts.algorithm import firing
from plantbench.models.concepts.model import ConceptFit, LearnedConcepts
from plantbench.models.latent.classifier import choices_in
from plantbench.stats.heads import Logistic

PATCHES_SHOWN, PATCH_CELLS, PICTURE_SIDE = 5, 3, 64
DECISIONS_SHOWN = 4


class ConceptPictures(Result):
    place = "models/concepts/pictures"

    concept: Annotated[np.ndarray, "concept"]
    rho: Annotated[np.ndarray, "concept"]
    weight: Annotated[np.ndarray, "concept class"]
    patch: Annotated[np.ndarray, "concept example picture_row picture_column colour"]
    picture: Annotated[np.ndarray, "concept picture_row picture_column colour"]
    firing: Annotated[np.ndarray, "concept picture_row picture_column"]
    decided_picture: Annotated[np.ndarray, "decision picture_row picture_column colour"]
    winner: Annotated[np.ndarray, "decision"]
    second: Annotated[np.ndarray, "decision"]
    share: Annotated[np.ndarray, "decision concept"]
    bias: Annotated[np.ndarray, "decision"]


def _small(image: np.ndarray) -> np.ndarray:
    return framed(image, (PICTURE_SIDE, PICTURE_SIDE))


def _patch(image: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Around the cell of the feature map where a concept fires most."""
    grid = np.array(amounts.shape)
    peak = np.array(np.unravel_index(amounts.argmax(), grid))
    first = np.clip(peak - PATCH_CELLS // 2, 0, np.maximum(grid - PATCH_CELLS, 0))
    top, left = first * image.shape[:2] // grid
    bottom, right = (first + PATCH_CELLS) * image.shape[:2] // grid
    return _small(image[top:bottom, left:right])


def _one_of_each_class(label: np.ndarray) -> np.ndarray:
    shuffled = np.random.default_rng(0).permutation(len(label))
    _, first = np.unique(label[shuffled], return_index=True)
    return shuffled[first]


@step
def concept_pictures(
    maps: Shards, images: Shards, learned: LearnedConcepts, fit: ConceptFit, label: np.ndarray
) -> ConceptPictures:
    kept, head = choices_in(fit.fitted)["selected"], Logistic(**fit.state)
    features, concepts, everyone = learned.features, learned.concepts, np.arange(len(label))
    amounts = gathered(maps, everyone >= 0, lambda each: firing(each, concepts)[..., kept])
    amounts = np.moveaxis(amounts, -1, 0)  # concept, image, row, column
    best = np.argsort(-amounts.max(axis=(2, 3)), axis=1)[:, :PATCHES_SHOWN]
    explained = _one_of_each_class(label)[:DECISIONS_SHOWN]
    needed = np.isin(everyone, [*best.ravel(), *explained])
    photos = dict(zip(everyone[needed], gathered(images, needed), strict=True))

    each_concept = list(zip(amounts, best, strict=True))
    winner, second = np.argsort(-head.logits(features[explained]), axis=1)[:, :2].T
    lead = (head.weights[:, winner] - head.weights[:, second]).T
    return ConceptPictures(
        concept=np.array(kept),
        rho=fit.rho[kept],
        weight=(head.weights * features.std(axis=0)[:, None])[kept],
        patch=np.array([[_patch(photos[i], own[i]) for i in rows] for own, rows in each_concept]),
        picture=np.array([_small(photos[rows[0]]) for rows in best]),
        firing=np.array([stretched(own[rows[0]], PICTURE_SIDE) for own, rows in each_concept]),
        decided_picture=np.array([_small(photos[i]) for i in explained]),
        winner=winner,
        second=second,
        share=((features[explained] - head.centre) * lead)[:, kept],
        bias=head.bias[winner] - head.bias[second],
    )
