"""How far does each other column, the day or the camera predict the label?"""

import shlex
from collections.abc import Collection, Iterator, Sequence
from typing import TypedDict

import numpy as np

from plantbench.core.blocks import Block, Heading, NamedTable, Paragraph, Table
from plantbench.core.check import Check
from plantbench.core.experiment import Experiment
from plantbench.core.labels import LabelFiles, Truth
from plantbench.core.results import DatasetResults
from plantbench.core.words import interval, listed, percent_within
from plantbench.data.account import some_of
from plantbench.data.classes import numbers_in
from plantbench.data.columns import all_columns
from plantbench.data.dataset import Dataset
from plantbench.data.site_folds import can_be_scored, site_folds
from plantbench.engine.digest import digest
from plantbench.engine.result import Result
from plantbench.engine.task import Task, step
from plantbench.stats.lookup import predicted_by

SURE = 0.01  # the chance that any column is wrongly said to tell
LEAST_IMAGES, RANGES = 3, 10  # for each value, on average; into which a measurement is cut
LEGEND = (
    "The balanced accuracy of naming the class that is typical of an image's value, learned from "
    "other groups. A measurement is cut into ten ranges."
)


class ColumnScore(TypedDict):
    name: str
    values: int
    score: list[float]  # and the ends of its interval
    chance: float
    tells: bool
    is_measurement: bool
    can_be_held_out: bool
    may_be_group: bool  # none were given, and each of its many values has one class
    confined: list[str]  # the classes that have just one of its values


def _ranges(values: np.ndarray) -> np.ndarray | None:
    if (numbers := numbers_in(values[known := values != ""])) is None:
        return None
    ranges = np.full(len(values), -1)
    ranges[known] = np.digitize(numbers, np.quantile(numbers, np.arange(1, RANGES) / RANGES))
    return ranges


def column_scores(data: Dataset, label: np.ndarray, group: np.ndarray) -> list[ColumnScore]:
    """The most telling first. A column of free text, or of names for each image, is left out."""
    columns, found = all_columns(data), []
    for name, values in (
        columns.items() if len(set(group)) > 1 and 0 < label.max() < len(label) / 2 else ()
    ):
        count = len(set(values) - {""})
        is_measurement = LEAST_IMAGES * count > len(values)
        if (kinds := _ranges(values) if is_measurement else values) is None:
            continue
        pairs = np.unique(
            np.c_[label, np.unique(values, return_inverse=True)[1]][values != ""], axis=0
        )
        values_of_class = np.bincount(pairs[:, 0], minlength=len(data.classes))
        outcomes = predicted_by(kinds, label, group)
        at_least, _ = outcomes.score.bounds(SURE / len(columns))
        found.append(
            ColumnScore(
                name=name,
                values=count,
                score=[outcomes.score.value, *outcomes.score.bounds()],
                chance=outcomes.chance,
                tells=bool(at_least > outcomes.chance),
                is_measurement=is_measurement,
                may_be_group=not (data.has_groups or is_measurement)
                and len(pairs) == count > 2 * len(values_of_class),
                confined=[]
                if is_measurement
                else np.array(data.classes)[values_of_class == 1].tolist(),
                can_be_held_out=not is_measurement
                and can_be_scored(site_folds(label, group, values, 5, 0), label, group),
            )
        )
    return sorted(found, key=lambda each: -each["score"][0])


def _advice(column: ColumnScore, is_held_out: bool) -> Iterator[str]:
    name, (score, *bounds) = column["name"], column["score"]
    if column["tells"]:
        yield (
            f"“{name}” alone predicts the label, with a balanced accuracy of {score:.1%} "
            f"({interval(*bounds)}), where chance is {column['chance']:.1%}."
        )
    if column["may_be_group"]:
        yield f"Each “{name}” has one class. If it names the plant or the plot, call it `group`."
    elif column["confined"]:
        yield (
            f"There is only one “{name}” for {some_of(column['confined'], 6)}. Unless that is just "
            "another name for the class, no test on these images can tell the two apart."
        )
    if column["can_be_held_out"] and not is_held_out and (column["tells"] or column["confined"]):
        yield (
            "If it tells where, when or how an image was taken, random folds reward a model for "
            f"recognising that: test with --hold-out {shlex.quote(name)}."
        )


def advice(scores: Sequence[ColumnScore], held_out: Collection[str] = ()) -> Iterator[str]:
    others = []
    for column in scores:
        if said := " ".join(_advice(column, column["name"] in held_out)):
            yield said
        elif column["can_be_held_out"]:
            others.append(column["name"])
    if others and not held_out:
        yield (
            f"The label wasn't found to go with {listed([f'“{name}”' for name in others])}. To see "
            f"whether a model copes with a new one, test with --hold-out {shlex.quote(others[0])}."
        )


def table_of(scores: Sequence[ColumnScore]) -> Table:
    rows = [
        [each["name"], str(each["values"]), percent_within(*each["score"]), "yes" * each["tells"]]
        for each in scores
    ]
    return Table(["Column", "Values", "Balanced accuracy from it alone", "Tells"], rows)


class ColumnFiles(LabelFiles):
    @staticmethod
    def hashes_of(data: Dataset) -> tuple[str, ...]:
        return *LabelFiles.hashes_of(data), digest(data.column("others"))


class ColumnScores(Result):
    place = "columns"

    scores: list[ColumnScore]


@step
def columns(files: ColumnFiles, truth: Truth) -> ColumnScores:
    return ColumnScores(scores=column_scores(files.data, truth.label, truth.group))


class Columns(Check):
    name = "columns"
    is_of_data = True

    def tasks(self, experiment: Experiment) -> Iterator[Task[ColumnScores]]:
        graph = experiment.graph
        task = graph.finding(columns, graph.n_images * 5e-4)
        yield task(ColumnFiles.of(graph.dataset), graph.truth)

    def findings(self, data: DatasetResults) -> Iterator[str]:
        if found := data.one(ColumnScores):
            yield from advice(found.scores, [name.strip().lower() for name in data.job.hold_out])

    def section(self, data: DatasetResults) -> Iterator[Block]:
        if (found := data.one(ColumnScores)) and found.scores:
            yield Heading("Does another column give the label away?")
            yield NamedTable("columns", table_of(found.scores))
            yield Paragraph(LEGEND)
