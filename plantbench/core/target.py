"""The images that a transfer tests, and a model's scores on them.

A transfer is a test in conditions that the fit hasn't seen: on another data set, or at sites that
are held out.
"""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from plantbench.core.evaluation import Evaluation, evaluation
from plantbench.core.labels import ForEachImage, Labels
from plantbench.core.predictor import Fit
from plantbench.core.split import Split
from plantbench.engine.task import step
from plantbench.stats.outcomes import Outcomes

COPY, NEW_CLASS, NO_VALUE = "copy", "new class", "no value"


class Target(Labels):
    """Its classes are the training images', followed by any that only it has."""

    place = "targets"

    site: ForEachImage  # empty in a test set
    unit: ForEachImage  # what is independent: the sites if there are any, and else the groups
    unscored: ForEachImage  # why, or else empty

    @staticmethod
    def of(labels: Labels, site: np.ndarray, **own: Any) -> "Target":
        shared: dict[str, Any] = {each.name: getattr(labels, each.name) for each in fields(Labels)}
        _, unit = np.unique(site if any(site) else labels.group, return_inverse=True)
        return Target(site=site, unit=unit, **shared | own)

    def as_tested(self, scores: Evaluation) -> Outcomes:
        """For what holds at these very sites."""
        group = np.unique(self.group, return_inverse=True)[1]
        return Outcomes(self.label, group, np.minimum(scores.fold_of, 0), scores.predicted, True)


def target_path(protocol: str) -> str:
    return f"{Target.place}/{protocol}"


def _of_scored(fit: Fit, scored: np.ndarray, n_classes: int) -> Fit:
    probability = fit.probability[scored]
    return Fit(
        predicted=fit.predicted[scored],
        probability=np.pad(probability, [(0, 0), (0, n_classes - probability.shape[1])]),
        novelty=None if fit.novelty is None else fit.novelty[scored],
        fitted=fit.fitted,
    )


@step
def transferred(target: Target, splits: Sequence[Split], fits: Sequence[Fit]) -> Evaluation:
    scored, kept_splits, kept_fits = target.unscored == "", [], []
    for split, fit in zip(splits, fits, strict=True):
        if scored[split.test].any():
            kept_splits.append(Split(split.train, split.test & scored))
            kept_fits.append(_of_scored(fit, scored[split.test], len(target.class_)))
    return evaluation(target, [kept_splits], [kept_fits])
