"""The job's models again, on a sample of the images with an artefact in some of one class."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from plantbench.checks.explanations.methods import with_steps
from plantbench.checks.planted.steps import Artefact, Reduced, Trial, planted_trial
from plantbench.checks.suspects.check import examined
from plantbench.core.experiment import Experiment
from plantbench.core.graph import Graph
from plantbench.core.settings import CrossValidation, SettingsTable, Width, refuse_unknown
from plantbench.core.view import Transform
from plantbench.data.artefacts import WORDS
from plantbench.data.dataset import LARGEST_INPUT, Dataset
from plantbench.engine.task import Task
from plantbench.errors import InputError
from plantbench.models.own.trained import Trained

TEST_SHARE, PATH_STEPS = 0.35, 32
REDUCED = Reduced(LARGEST_INPUT)


class PlantedSettings(SettingsTable):
    key = "planted"

    artefacts: list[str] = Field(default_factory=lambda: list(WORDS))
    rates: list[Width] = Field(default_factory=lambda: [0.25, 0.5, 1.0])
    label: str | None = None
    images: Annotated[int, Field(ge=20)] = 2000
    explained: PositiveInt = 16

    @model_validator(mode="after")
    def _known_artefacts(self) -> Self:
        refuse_unknown("artefact", self.artefacts, list(WORDS))
        return self

    def trials(self) -> dict[str, tuple[str, float]]:
        """Each one's kind of artefact and rate, by its name."""
        rates = sorted(self.rates)
        return {f"{kind}_{100 * rate:g}": (kind, rate) for kind in self.artefacts for rate in rates}


def _target(graph: Graph) -> str:
    labels = graph.dataset.labels
    if graph.has_own_split:
        labels = labels[np.array(graph.dataset.column("split")) == "train"]
    classes, counts = np.unique(labels, return_counts=True)
    target = graph.job.table(PlantedSettings).label or str(classes[counts.argmax()])
    if target not in classes:
        raise InputError(
            f"planted.label is {target!r}, which isn't a class of {graph.dataset.root}."
        )
    return target


def _sample(data: Dataset, target: str, count: int, rng: np.random.Generator) -> np.ndarray:
    """From each class in turn, so that all are there; but about a quarter from the target."""
    names, order, turn = np.unique(data.labels), rng.permutation(len(data)), np.empty(len(data))
    for name in names:
        rows = order[data.labels[order] == name]
        in_each_turn = max(1, len(names) / 3) if name == target else 1
        turn[rows] = np.arange(len(rows)) / in_each_turn
    return np.sort(np.argsort(turn, kind="stable")[: max(count, 2 * len(names))])


def _on_sample(
    whole: Experiment, rows: np.ndarray, name: str, transforms: list[Transform]
) -> Experiment:
    """Whatever is planted, it has the same split."""
    data = whole.graph.dataset
    some = replace(data, samples=[data.samples[i]._replace(split="") for i in rows])
    one_split = {"cv": CrossValidation(test_share=TEST_SHARE), "shuffle_labels": False}
    job, home = whole.job.model_copy(update=one_split), f"{whole.graph.name}/planted/{name}"
    graph = Graph(job, some, home, [REDUCED, *transforms])
    graph.plants = replace(whole.graph.plants, rows=rows.tolist())  # an artefact moves no plant
    return Experiment(graph, whole.kinds)


def trial_tasks(whole: Experiment) -> Iterator[Task[Trial]]:
    settings = whole.job.table(PlantedSettings)
    if not settings.trials():
        return
    rng, target = np.random.default_rng(whole.graph.seed("planted")), _target(whole.graph)
    data, rows = whole.graph.dataset, np.arange(whole.graph.n_images)
    if whole.graph.has_own_split:
        rows = np.flatnonzero(np.array(data.column("split")) == "train")
    rows = rows[_sample(data.subset(rows), target, settings.images, rng)]
    members = rng.permutation(np.flatnonzero(data.labels[rows] == target))
    seeds, control = (
        rng.integers(2**31, size=len(rows)).tolist(),
        _on_sample(whole, rows, "none", []),
    )

    for name, (kind, rate) in settings.trials().items():
        affected = np.isin(np.arange(len(rows)), members[: math.ceil(rate * len(members))])
        artefact = Artefact(kind, affected.tolist(), seeds)
        trial = _on_sample(whole, rows, name, [artefact])
        (fold,), (clean_fold,) = trial.graph.folds(), control.graph.folds()
        for model in (each for each in trial.classifiers if not isinstance(each, Trained)):
            seconds, place = 5 + len(rows) * 0.02, f"{Trial.place}/{name}"
            is_cue = artefact.is_everywhere
            yield whole.models[model.name].finding(planted_trial, seconds, place=place)(
                model.predictor(fold),
                model.fit(fold).result.predicted,
                None if is_cue else examined(model, fold, len(rows)).result,
                control.models[model.name].predictor(clean_fold) if is_cue else None,
                control.graph.view,
                artefact,
                trial.graph.classes.index(target),
                trial.graph.truth,
                fold.split.test,
                with_steps(whole.job.explain.options(), PATH_STEPS),
                settings.explained,
            )
