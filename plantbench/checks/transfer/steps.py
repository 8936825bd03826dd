"""A model's score after a transfer, beside its usual one."""

from typing import Annotated

import numpy as np

from plantbench.core.evaluation import Evaluation, Measured
from plantbench.core.labels import Truth
from plantbench.core.target import Target
from plantbench.core.verdict import EFFECT, Answer, flag
from plantbench.engine.task import step
from plantbench.stats.intervals import fall_between
from plantbench.stats.outcomes import Outcomes

SCORE_FALLS = "score_falls"
SURE = 0.01  # the chance of a wrong "yes"
FEW = 10  # images, below which a site or a class isn't called the worst


class Fall(Measured):
    """In balanced accuracy, over the classes that both tests score."""

    place = "fall"

    answer: Answer
    site: Annotated[np.ndarray, "site"]
    by_site: Annotated[np.ndarray, "site figure"]
    class_: Annotated[np.ndarray, "class"]  # numbers
    by_class: Annotated[np.ndarray, "class figure"]
    compared: list[int]  # those that the usual test, too, both learned and tested


def _table(outcomes: Outcomes, kind: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The kinds that were scored, and for each its images, its score and that's interval."""
    kinds, counts = np.unique(kind[outcomes.fold[0] >= 0], return_counts=True)
    shares = [outcomes.score_among(kind == each) for each in kinds]
    return kinds, np.column_stack([counts, [[each.value, *each.bounds()] for each in shares]])


def worst_of(table: np.ndarray) -> int | None:
    """Its row, among several that have enough images."""
    images, score, *_ = table.T
    enough = np.flatnonzero(images >= FEW)
    return int(enough[score[enough].argmin()]) if len(enough) > 1 else None


@step
def fall(target: Target, found: Evaluation, truth: Truth, usually: Evaluation) -> Fall:
    there, usual = target.as_tested(found), usually.outcomes(truth, balanced=True)
    sites, by_site = _table(there, target.site)
    classes, by_class = _table(there, target.label)
    shared = np.intersect1d(classes, usual.classes_tried)

    figures: dict[str, float] = {}
    answer: Answer = "unknown"
    if len(shared):
        before = usual.score_among(np.isin(truth.label, shared))
        after = there.score_among(np.isin(target.label, shared))
        low, high = fall_between(before, after)
        figures = {"usual_balanced_accuracy": before.value, "fall": before.value - after.value}
        figures |= {"fall_low": low, "fall_high": high}
        if fall_between(before, after, SURE)[0] > 0:
            answer = "yes"
        elif high < EFFECT and len(shared) == len(classes):
            answer = "no"
    for name, table in [("worst_site", by_site), ("worst_class", by_class)]:
        if (row := worst_of(table)) is not None:
            figures[name] = table[row, 1]
    return Fall(
        measures=figures | flag(SCORE_FALLS, answer),
        answer=answer,
        site=sites,
        by_site=by_site,
        class_=classes,
        by_class=by_class,
        compared=shared.tolist(),
    )
