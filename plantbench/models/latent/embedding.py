"""Factors for all images, and the choice of their model's size without labels.

A model of factors is fitted to a split's training images, and embeds the rest. In a search
for its size, it also maps what each factor does.
"""

from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np

from plantbench.core.split import Split
from plantbench.engine.result import Result
from plantbench.engine.task import step
from plantbench.plumbing.record import Record
from plantbench.stats.selection import first_good_enough

Size = dict[str, int]


class Survey(Split):
    """The images on which a size is chosen."""


class Embedding(Result):
    features: Annotated[np.ndarray, "image feature"]
    relevance: Annotated[np.ndarray | None, "feature"]


class Candidate(Embedding):
    """Of one size, with a score that needs no label."""

    size: Size
    score: float
    maps: Annotated[np.ndarray | None, "feature row column"] = None
    mse: Annotated[np.ndarray | None, "epoch"] = None


class Search(Embedding):
    """The winning candidate, with the scores of all."""

    size: Size
    winner: int
    tried: Annotated[np.ndarray, "candidate"]
    scores: Annotated[np.ndarray, "candidate"]
    maps: Annotated[np.ndarray, "feature row column"]
    mse: Annotated[np.ndarray | None, "epoch"]


class Encoder(Record):
    """A fitted model of factors, for images that it hasn't seen."""

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        raise NotImplementedError


def embedded(
    inputs: np.ndarray,
    train: np.ndarray,
    of_train: np.ndarray,
    transform: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """The training images keep the features that their fit gave them."""
    features = np.empty((len(inputs), of_train.shape[1]))
    features[train] = of_train
    if not train.all():
        features[~train] = transform(inputs[~train])
    return features


@step
def pick(candidates: Sequence[Candidate], varied: str, rule: str | float) -> Search:
    """`rule` is "lowest", "highest", or the share of the scores' range that is good enough."""
    scores = [candidate.score for candidate in candidates]
    if isinstance(rule, str):
        winner = int(np.argmin(scores) if rule == "lowest" else np.argmax(scores))
    else:
        winner = first_good_enough(scores, rule)
    best = candidates[winner]
    maps = best.maps
    assert maps is not None, "a candidate is fitted to a survey"
    return Search(
        features=best.features,
        relevance=best.relevance,
        size=best.size,
        winner=winner,
        tried=np.array([candidate.size[varied] for candidate in candidates]),
        scores=np.array(scores),
        maps=maps,
        mse=best.mse,
    )
