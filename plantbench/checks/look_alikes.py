"""With no groups given, how much of a score may come from seeing one plant twice?"""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np

from plantbench.core import appearance, split
from plantbench.core.check import Check
from plantbench.core.description import AboutDataset
from plantbench.core.evaluation import Evaluation, Measured
from plantbench.core.experiment import Experiment
from plantbench.core.frozen import Frozen
from plantbench.core.graph import Graph
from plantbench.core.labels import Truth
from plantbench.core.model import Model
from plantbench.core.predictor import Fit
from plantbench.core.results import DatasetResults
from plantbench.core.shards import Shards, gathered
from plantbench.core.split import Folds, Split, fold_of
from plantbench.core.words import interval, listed
from plantbench.engine.result import Result
from plantbench.engine.task import Task, step
from plantbench.models.own.model import SavedNetwork
from plantbench.stats.likeness import closest_to, look_alikes, side_by_side
from plantbench.stats.outcomes import Outcomes

LEAST_GROUPS = 4  # for each fold


class Likeness(Result):
    points: Annotated[np.ndarray, "image feature"]


class Together(Measured):
    """A model's score with look-alikes kept together."""

    place = "look_alikes"


@step
def likeness(kinds: Sequence[Shards], count: int) -> Likeness:
    return Likeness(points=side_by_side([gathered(each, np.ones(count, bool)) for each in kinds]))


@step
def split_by_looks(points: np.ndarray, truth: Truth, folds: int, share: float, seed: int) -> Folds:
    """As the run splits, but with larger groups. Too few to split are left as they are."""
    group = look_alikes(points, truth.group)
    if len(np.unique(group)) < LEAST_GROUPS * folds:
        group = truth.group
    if folds > 1:
        return split.split(truth.label, group, folds, seed)
    return split.single_split(truth.label, group, share, seed)


@step
def without_closest(points: np.ndarray, own: Split) -> Folds:
    """The data set's own split, less the training image that each test image is most like."""
    train = own.train & ~closest_to(points, own.test, own.train)
    return Folds(train=np.array([train if train.any() else own.train]), test=np.array([own.test]))


@step
def together(truth: Truth, splits: Sequence[Split], fits: Sequence[Fit]) -> Together:
    predicted = np.full(len(truth.label), -1)
    for each, fit in zip(splits, fits, strict=True):
        predicted[each.test] = fit.predicted
    score = Outcomes(truth.label, truth.group, fold_of(splits)[None], predicted[None], True).score
    low, high = score.bounds()
    name = "look_alike_balanced_accuracy"
    return Together(measures={name: score.value, f"{name}_low": low, f"{name}_high": high})


def _splitting(graph: Graph) -> Task[Folds]:
    kinds = [appearance.looks(graph, kind) for kind in appearance.extractors(graph)]
    points = graph.task(likeness, "appearance/likeness", 1)(kinds, graph.n_images).result.points
    if own := graph.own_split:
        return graph.task(without_closest, "splits/look_alikes")(points, own)
    share, seed = graph.job.cv.test_share or 0, graph.seed("split", 0)
    task = graph.task(split_by_looks, "splits/look_alikes")
    return task(points, graph.truth, graph.n_folds, share, seed)


def _refitted(experiment: Experiment) -> list[Model]:
    """The first that learns here, and those that cost nearly nothing to fit again."""
    learners = [each for each in experiment.classifiers if not isinstance(each, SavedNetwork)]
    return [each for each in learners if each is learners[0] or isinstance(each, Frozen)]


def _change(data: DatasetResults, model: str, found: Together) -> str:
    protocol = next(name for name in data.protocols if model in data.of(Evaluation, name))
    before = data.outcomes(protocol, model, balanced=True).score.value
    after, low, high = found.measures.values()
    return f"from {before:.1%} to {after:.1%} for {data.title(model)} ({interval(low, high)})"


class LookAlikes(Check):
    name = "look_alikes"
    is_of_data = True

    def describe(self, experiment: Experiment, about: AboutDataset) -> None:
        about["has_groups"] = experiment.graph.dataset.has_groups

    def tasks(self, experiment: Experiment) -> Iterator[Task[Together]]:
        graph = experiment.graph
        if graph.dataset.has_groups or not _refitted(experiment):
            return
        folds = graph.folds_of(_splitting(graph), graph.n_folds, "look alikes")
        for model in _refitted(experiment):
            fits = [model.fit(fold).result for fold in folds]
            yield model.finding(together)(graph.truth, [fold.split for fold in folds], fits)

    def findings(self, data: DatasetResults) -> Iterator[str]:
        if data.about.get("has_groups", True):
            return
        sentences = [
            "No groups were given, so each image was taken for a plant of its own, unless it was "
            f"found to be a copy ({data.n_groups} groups for {data.n_images} images)."
        ]
        scored = data.main(Evaluation)
        found = {model: each for model, each in data.main(Together).items() if model in scored}
        if changes := [_change(data, model, each) for model, each in found.items()]:
            how = "With look-alikes kept together"
            if data.about["own_split"]:
                how = "Without the training image that each test image is most like"
            sentences.append(f"{how}, balanced accuracy goes {listed(changes)}.")
        sentences.append(
            "If several images show one plant, the scores are too high: add a `group` column."
        )
        yield " ".join(sentences)

    def methods(self, data: DatasetResults) -> Iterator[str]:
        if not data.about.get("has_groups", True):
            yield "It was not recorded which images show the same plant."
