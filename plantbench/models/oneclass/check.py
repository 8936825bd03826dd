"""The third paper's claims, put to the test."""

from collections.abc import Iterator

from plantbench.core.blocks import Block, Heading, Plot
from plantbench.core.check import Check
from plantbench.core.experiment import Experiment
from plantbench.core.results import DatasetResults
from plantbench.core.timing import ClassifyingTime
from plantbench.core.words import ALPHA
from plantbench.engine.result import Result
from plantbench.engine.task import Task
from plantbench.models.oneclass.insides import ClassPictures, Routing, class_pictures, routing
from plantbench.models.oneclass.model import FlatOneClass, OneClass, OneClassByError


def _effect(data: DatasetResults, model: str, without: str, what: str) -> Iterator[str]:
    protocol = data.protocols[0]
    for (better, worse), lead in data.leads(protocol).items():
        if {better, worse} == {model, without}:
            verb = "helps" if better == model else "hurts"
            if lead.p >= ALPHA:
                verb = "makes no clear difference"
            yield (
                f"{what} {verb}: {data.criterion(protocol)} is "
                f"{data.score(protocol, model).value:.1%} with, "
                f"{data.score(protocol, without).value:.1%} without."
            )


class OneClassParts(Check):
    name = "oneclass_parts"

    def tasks(self, experiment: Experiment) -> Iterator[Task[Result]]:
        label, fold = experiment.graph.truth.label, experiment.graph.folds()[0]
        for model in experiment.of_kind(OneClass):
            predictor, test, seconds = model.predictor(fold), fold.split.test, model.testing_seconds
            if model.has_hierarchy:
                predicted = model.fit(fold).result.predicted
                yield model.finding(routing, seconds)(
                    predictor, predicted, model.images, label, test
                )
            if model.has_hierarchy and model.has_siameses:
                yield model.finding(class_pictures, seconds)(predictor, model.images, label, test)

    def findings(self, data: DatasetResults) -> Iterator[str]:
        for model in data.main(ClassPictures):
            siamese = "The Siamese network, in place of the reconstruction error,"
            yield from _effect(data, model, OneClassByError.name, siamese)
            yield from _effect(data, model, FlatOneClass.name, "The hierarchy")
            times = data.main(ClassifyingTime)
            if model in times and FlatOneClass.name in times:
                gain = times[FlatOneClass.name].seconds_per_image / times[model].seconds_per_image
                yield f"With the hierarchy, it classifies {gain:.1f} times as fast."
            routed = data.main(Routing).get(model)
            if routed and "routing_accuracy" in routed.measures:
                yield (
                    f"{routed.measures['routing_accuracy']:.1%} of the images of known classes "
                    "reach their own cluster. If all did, the accuracy would be "
                    f"{routed.measures['accuracy_if_routed_perfectly']:.1%}."
                )

    def section(self, data: DatasetResults) -> Iterator[Block]:
        from plantbench.models.oneclass import figures

        for model, shown in data.main(ClassPictures).items():
            yield Heading("How did each class's networks learn?")
            yield Plot(
                f"curves-{model}",
                figures.curves(shown),
                "Training curves",
                "The median of the classes that were still training, in a band that holds four "
                "fifths of them. The Siamese networks are "
                f"{'with' if shown.softmax else 'without'} the softmax.",
                number=10,
            )
            yield Plot(
                f"reconstructions-{model}",
                figures.reconstructions(data, shown),
                "Reconstructions",
                "Test images through their own class's autoencoder, and through another's.",
            )
