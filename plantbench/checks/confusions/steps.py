"""The commonest mistakes, with pictures."""

from typing import Annotated

import numpy as np

from plantbench.core.evaluation import Evaluation
from plantbench.core.view import View
from plantbench.data.preprocess import framed
from plantbench.engine.result import Result
from plantbench.engine.task import step

PAIRS_SHOWN, PICTURE_SIDE = 4, 128


class Mistakes(Result):
    place = "confusions"

    classes: Annotated[np.ndarray, "pair side"]  # the true one, and the one that was named
    count: Annotated[np.ndarray, "pair"]
    picture: Annotated[np.ndarray, "pair example row column colour"]


@step
def confusions(view: View, label: np.ndarray, scores: Evaluation, pad: bool) -> Mistakes:
    """Of the first repeat. Each pair has two such images, and two of the class that was named."""
    predicted, probability = scores.predicted[0], np.nan_to_num(scores.probability[0])
    wrong = (predicted >= 0) & (predicted != label)
    mistakes = np.column_stack([label, predicted])[wrong]
    pairs, counts = np.unique(mistakes, axis=0, return_counts=True)
    order, pictures = np.argsort(-counts, kind="stable")[:PAIRS_SHOWN], []
    for true, named in pairs[order]:
        surest = np.argsort(-probability[:, named], kind="stable")
        for kind in [(label == true) & (predicted == named), label == named]:
            two = np.resize(surest[kind[surest]], 2)
            pictures += [framed(view.image(i), (PICTURE_SIDE, PICTURE_SIDE), pad) for i in two]
    stack = np.array(pictures, np.uint8).reshape(-1, 4, PICTURE_SIDE, PICTURE_SIDE, 3)
    return Mistakes(classes=pairs[order], count=counts[order], picture=stack)
