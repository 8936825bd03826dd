"""Which classes a model gets right, and which it confuses."""

from collections.abc import Iterator

import numpy as np

from plantbench.checks.confusions.steps import Mistakes, confusions
from plantbench.core.blocks import Block, Details, Heading, NamedTable, Plot, Table
from plantbench.core.check import Check
from plantbench.core.evaluation import Evaluation
from plantbench.core.experiment import Experiment
from plantbench.core.results import DatasetResults
from plantbench.core.words import percent
from plantbench.engine.task import Task
from plantbench.models.oneclass.insides import Routing

MOST_UNFOLDED = 12  # classes


def _counts(data: DatasetResults, model: str) -> np.ndarray:
    """(true, predicted), over all repeats."""
    counts = np.zeros((len(data.classes), len(data.classes)), dtype=int)
    for predicted in data.main(Evaluation)[model].predicted:
        tested = predicted >= 0
        np.add.at(counts, (data.labels.label[tested], predicted[tested]), 1)
    return counts


def _shown(data: DatasetResults) -> dict[str, Mistakes]:
    """Those of the study's own model, then of the best."""
    found, best = data.main(Mistakes), data.contenders(data.protocols[0])[:1]
    return {model: found[model] for model in (data.reference, *best) if model in found}


def _each_class(data: DatasetResults, counts: np.ndarray) -> Table:
    right, true, named = np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)
    with np.errstate(invalid="ignore"):
        columns = right / true, right / named, 2 * right / (true + named)
    rows = [
        [name, f"{true[c] / data.job.cv.repeats:g}", *(percent(column[c]) for column in columns)]
        for c, name in enumerate(data.classes)
        if true[c] or named[c]
    ]
    return Table(["Class", "Test images", "Recall", "Precision", "F1"], rows)


class Confusions(Check):
    name = "confusions"

    def tasks(self, experiment: Experiment) -> Iterator[Task[Mistakes]]:
        graph, pad = experiment.graph, experiment.job.images.pad
        for model in experiment.classifiers:
            scores = model.evaluation(graph.main_protocol).result
            yield model.finding(confusions)(graph.view, graph.truth.label, scores, pad)

    def findings(self, data: DatasetResults) -> Iterator[str]:
        if not (shown := _shown(data)):
            return
        model, mistakes = shown.popitem()
        if len(mistakes.count):
            (true, named), count = mistakes.classes[0], mistakes.count[0]
            yield (
                f"The commonest mistake of {data.title(model)} is to take {data.classes[true]} for "
                f"{data.classes[named]}: {count} {'image' if count == 1 else 'images'}."
            )

    def section(self, data: DatasetResults) -> Iterator[Block]:
        from plantbench.checks.confusions import figures

        for model, mistakes in _shown(data).items():
            counts, routing = _counts(data, model), data.main(Routing).get(model)
            cluster = routing.cluster if routing else np.zeros(len(counts), dtype=int)
            caption = "Each row is a class's test images, by the class that they were given."
            yield Heading(f"Where does {data.title(model)} go wrong?")
            yield Plot(
                f"confusion-{model}",
                figures.confusion_matrix(data, counts, cluster),
                "Confusion matrix",
                f"{caption} There is one panel for each cluster." if routing else caption,
            )
            yield Plot(
                f"confused-{model}",
                figures.confused(data, mistakes),
                "The most confused classes",
                "Two images that were mislabelled, with their number, beside two of the class that "
                "they were taken for.",
            )
            table = NamedTable(f"classes-{model}", _each_class(data, counts))
            yield Details("Each class", [table], is_open=len(data.classes) <= MOST_UNFOLDED)
