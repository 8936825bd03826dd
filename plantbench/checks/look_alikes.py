"""With no groups given, how much of a score may come from seeing one plant twice?"""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np

from plantbench.core import appearance
from plantbench.core.check import Check
from plantbench.core.description import AboutDataset
from plantbench.core.evaluation import Evaluation, Measured, pooled
from plantbench.core.experiment import Experiment
from plantbench.core.frozen import Frozen
from plantbench.core.graph import Graph
from plantbench.core.labels import Labels
from plantbench.core.model import Model
from plantbench.core.predictor import Fit
from plantbench.core.results import DatasetResults
from plantbench.core.shards import Shards, gathered
from plantbench.core.split import Split, fold_of
from plantbench.core.words import interval, listed
from plantbench.engine.result import Result
from plantbench.engine.task import Task, step
from plantbench.models.own.trained import Trained
from plantbench.stats.likeness import look_alikes, side_by_side
from plantbench.stats.outcomes import Outcomes
from plantbench.stats.shortcut import units_of

# Groups in a set of look-alikes. On an own split, a test image's set is lost to training.
TOGETHER, TOGETHER_ON_OWN_SPLIT = 6, 2
LEAST_SETS = 10  # of each class, or it would be the loss of the class that showed
LEAST_JOINED = 0.5  # of the images, for a score that means anything
METRIC = "look_alike_balanced_accuracy"


class Sets(Result):
    group: Annotated[np.ndarray, "image"]
    leaks: Annotated[np.ndarray, "image"]  # a training image is in a test image's set
    joined: float  # the share of the images whose group has grown


class Together(Measured):
    """A model's score with look-alikes kept together, unless too few could be."""

    place = "look_alikes"


@step
def sets_of_look_alikes(kinds: Sequence[Shards], labels: Labels, most: int, folds: int) -> Sets:
    label, given = labels.label, labels.group
    points = side_by_side([gathered(each, np.ones(len(label), bool)) for each in kinds])
    groups_of_class = np.bincount(units_of(label, given)[0])
    largest = np.clip(groups_of_class // max(LEAST_SETS, folds), 1, most)[label]
    group, is_test = look_alikes(points, given, largest), labels.split == "test"
    member = np.unique(given, return_inverse=True)[1]
    return Sets(
        group=group,
        leaks=~is_test & np.isin(group, group[is_test]),
        joined=float(np.mean(np.bincount(group)[group] > np.bincount(member)[member])),
    )


@step
def together(
    label: np.ndarray, sets: Sets, splits: Sequence[Split], fits: Sequence[Fit]
) -> Together:
    if sets.joined < LEAST_JOINED:
        return Together(measures={})
    predicted = pooled(splits, fits, fits[0].probability.shape[1]).predicted
    score = Outcomes(label, sets.group, fold_of(splits)[None], predicted[None], True).score
    low, high = score.bounds()
    return Together(measures={METRIC: score.value, f"{METRIC}_low": low, f"{METRIC}_high": high})


def sets_in(graph: Graph, most: int = TOGETHER) -> Sets:
    kinds = [appearance.looks(graph, kind) for kind in appearance.extractors(graph)]
    join = graph.task(sets_of_look_alikes, f"appearance/look_alikes/{most}", 1)
    return join(kinds, graph.labels.result, most, graph.n_folds).result


def _refitted(experiment: Experiment) -> list[Model]:
    """The first that learns here, and those that cost nearly nothing to fit again."""
    learners = [each for each in experiment.classifiers if not isinstance(each, Trained)]
    return [each for each in learners if each is learners[0] or isinstance(each, Frozen)]


def _change(data: DatasetResults, model: str, found: dict[str, float]) -> str:
    before = data.outcomes(data.protocols[0], model, balanced=True).score.value
    within = interval(found[f"{METRIC}_low"], found[f"{METRIC}_high"])
    return f"from {before:.1%} to {found[METRIC]:.1%} for {data.title(model)} ({within})"


def scores(data: DatasetResults, protocol: str) -> dict[str, dict[str, float]]:
    """Of the models that were fitted again."""
    scored, found = data.of(Evaluation, protocol), data.of(Together, protocol)
    return {name: x.measures for name, x in found.items() if name in scored and x.measures}


def doubt(data: DatasetResults, protocol: str, model: str) -> str | None:
    """Why a score above chance may come from second shots alone.

    For a model that wasn't fitted again, those speak that were, and had half its lead over chance.
    """
    refitted = scores(data, protocol)
    before = {name: data.outcomes(protocol, name, balanced=True) for name in (model, *refitted)}
    chance = before[model].chance
    halfway = (chance + before[model].score.value) / 2

    def falls(name: str) -> bool:
        after = refitted[name]
        return after[f"{METRIC}_low"] <= chance and after[METRIC] < before[name].score.value

    rivals = [name for name in refitted if before[name].score.value >= halfway]
    witnesses = [model] if model in refitted else rivals
    if not witnesses or not all(map(falls, witnesses)):
        return None
    first = witnesses[0]
    return f"with look-alikes kept together {data.title(first)} has {refitted[first][METRIC]:.1%}"


def _fall(data: DatasetResults) -> Iterator[str]:
    main = data.protocols[0]
    if found := scores(data, main):
        changes = [_change(data, model, measures) for model, measures in found.items()]
        yield f"With look-alikes kept together, balanced accuracy goes {listed(changes)}."
        at_least = {model: data.outcomes(main, model, True).score.bounds()[0] for model in found}
        if any(found[model][METRIC] < at_least[model] for model in found):
            yield "So the score rests partly on near twins, and on new plants may be lower still."
        else:
            yield (
                "A few points either way may be the luck of the split. A small fall doesn't rule "
                "out second shots, since this misses many."
            )
    elif data.of(Together, main):
        yield "The classes are too small to tell what keeping look-alikes together would change."


class LookAlikes(Check):
    name = "look_alikes"
    is_of_data = True

    def describe(self, experiment: Experiment, about: AboutDataset) -> None:
        about["has_groups"] = experiment.graph.dataset.has_groups

    def tasks(self, experiment: Experiment) -> Iterator[Task[Together]]:
        graph = experiment.graph
        rules = graph.protocols[graph.main_protocol]
        if graph.dataset.has_groups or rules.leaks() or not _refitted(experiment):
            return
        sets = sets_in(graph, TOGETHER_ON_OWN_SPLIT if graph.has_own_split else TOGETHER)
        splitting = graph.splitting("splits/look_alikes", sets.group, sets.leaks)
        folds = graph.folds_of(splitting, graph.n_folds, "look alikes", rules)
        splits = [fold.split for fold in folds]
        for model in _refitted(experiment):
            fits = [model.fit(fold).result for fold in folds]
            yield model.finding(together)(graph.truth.label, sets, splits, fits)

    def findings(self, data: DatasetResults) -> Iterator[str]:
        if not data.about.get("has_groups", True):
            said = (
                "No groups were given, so each photograph was assumed to show a different plant, "
                f"unless it was found to be a copy ({data.n_groups} groups for {data.n_images} "
                "images). If several show one plant, the scores are too high, and a shortcut that "
                "was found may be only that: add a `group` column."
            )
            yield " ".join([said, *_fall(data)])

    def methods(self, data: DatasetResults) -> Iterator[str]:
        if not data.about.get("has_groups", True):
            yield "No groups were given, so only recognised copies were kept together."
