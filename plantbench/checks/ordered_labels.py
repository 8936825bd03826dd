"""When the labels are numbers, like severity scores: how far off is a model?"""

from collections.abc import Iterator, Sequence

import numpy as np

from plantbench.core.blocks import Block, Heading, NamedTable, Paragraph, Table
from plantbench.core.check import Check
from plantbench.core.evaluation import Evaluation, Measured
from plantbench.core.experiment import Experiment
from plantbench.core.labels import Truth
from plantbench.core.results import DatasetResults
from plantbench.data.classes import numbers_in
from plantbench.engine.task import Task, step
from plantbench.stats.ordered import absolute_error, weighted_kappa

LEAST_GRADES = 3  # with two, accuracy says it all
ERROR, KAPPA = "mean_absolute_error", "weighted_kappa"


class Nearness(Measured):
    place = "ordered"


@step
def nearness(classes: Sequence[str], truth: Truth, scores: Evaluation) -> Nearness:
    """The `classes` are those of training. No image of any other is scored."""
    values, predicted = numbers_in(classes), scores.predicted
    assert values is not None
    label, grades = np.minimum(truth.label, len(classes) - 1), 1.0 * np.arange(len(classes))
    figures: dict[str, float] = {}
    for name, measure, scale in [(ERROR, absolute_error, values), (KAPPA, weighted_kappa, grades)]:
        named = np.where(predicted >= 0, scale[predicted], np.nan)
        value, low, high = measure(scale[label], named, truth.group)
        high = min(high, np.ptp(scale))  # which no error, and no kappa, can pass
        figures |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return Nearness(measures=figures)


def _within(figures: dict[str, float], name: str) -> str:
    if f"{name}_high" not in figures:
        return "–"
    return f"{figures[name]:.2f} ({figures[f'{name}_low']:.2f} to {figures[f'{name}_high']:.2f})"


class OrderedLabels(Check):
    name = "ordered_labels"

    def tasks(self, experiment: Experiment) -> Iterator[Task[Nearness]]:
        graph = experiment.graph
        if len(graph.classes) < LEAST_GRADES or numbers_in(graph.classes) is None:
            return
        for model in experiment.models.values():
            for protocol in graph.protocols:
                task = model.finding(nearness, protocol=protocol)
                yield task(graph.classes, graph.truth, model.evaluation(protocol).result)
            for transfer in experiment.transfers:
                target, scores = transfer.target.result, transfer.evaluation(model).result
                task = model.finding(nearness, protocol=transfer.protocol)
                yield task(graph.classes, Truth(target.label, target.unit), scores)

    def findings(self, data: DatasetResults) -> Iterator[str]:
        main = data.protocols[0]
        for model in data.contenders(main)[:1]:
            if found := data.of(Nearness, main).get(model):
                yield (
                    f"The labels are numbers. If they are grades, {data.title(model)} is off by "
                    f"{_within(found.measures, ERROR)} on average, and its weighted kappa is "
                    f"{_within(found.measures, KAPPA)}."
                )

    def section(self, data: DatasetResults) -> Iterator[Block]:
        rows = [
            [data.title(model), data.protocol_title(protocol)]
            + [_within(found.measures, name) for name in (ERROR, KAPPA)]
            for protocol in [*data.protocols, *data.transfers]
            for model, found in data.of(Nearness, protocol).items()
        ]
        if rows:
            header = ["Model", "Protocol", "Mean absolute error", "Weighted kappa"]
            yield Heading("How far off are the grades?")
            yield NamedTable("ordered", Table(header, rows))
            yield Paragraph(
                "With 95% intervals. The error is in the labels' units. Kappa is 1 for no mistake "
                "and 0 for guessing, and a miss by two grades costs four times a miss by one. Both "
                "mean nothing if the numbers are only names."
            )

    def methods(self, data: DatasetResults) -> Iterator[str]:
        if data.main(Nearness):
            yield (
                "The labels were also taken as grades, for the mean absolute error and Cohen's "
                "kappa with quadratic weights."
            )
