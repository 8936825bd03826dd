"""How long does each model take to train, and to label an image?"""

from collections.abc import Iterator

from plantbench.core.blocks import Block, NamedTable, Table
from plantbench.core.check import Check
from plantbench.core.experiment import Experiment
from plantbench.core.results import DatasetResults, path_of
from plantbench.core.timing import ClassifyingTime, classifying_time
from plantbench.engine.progress import duration
from plantbench.engine.task import Task


class SizeAndTime(Check):
    """For the ranking. The time stays out of metrics.csv, which is then the same in every run."""

    name = "size_and_time"
    is_a_metric = False

    def tasks(self, experiment: Experiment) -> Iterator[Task[ClassifyingTime]]:
        view, fold = experiment.graph.view, experiment.graph.folds()[0]
        for model in experiment.classifiers:
            if model.has_predictor(fold):
                yield model.finding(classifying_time, 10)(
                    model.predictor(fold), view, fold.split.test, self.is_a_metric
                )


class Cost(SizeAndTime):
    name = "cost"
    is_a_metric = True

    def section(self, data: DatasetResults) -> Iterator[Block]:
        """A fit's time includes its features and all else that it needs, shared or not."""
        rows = []
        for protocol in data.protocols:
            for model, timed in data.of(ClassifyingTime, protocol).items():
                training = duration(data.seconds_behind(path_of(protocol, model, timed.place)))
                rows.append(
                    [data.title(model), training, f"{1000 * timed.seconds_per_image:.1f} ms"]
                )
        if rows:
            header = ["Model", "To train, on one worker", "To classify an image"]
            yield NamedTable("time", Table(header, rows))
