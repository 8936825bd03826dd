"""The verdict on each model, from its accuracy on swapped backgrounds."""

import math
from collections.abc import Iterator

import numpy as np

from plantbench.checks.reliance import steps
from plantbench.checks.reliance.steps import VARIANTS, SwapPictures, Swaps, SwapScores
from plantbench.checks.settings import AuditSettings
from plantbench.core.blocks import Block, Heading, NamedTable, Paragraph, Plot, Table
from plantbench.core.check import Check
from plantbench.core.experiment import Experiment
from plantbench.core.graph import Graph
from plantbench.core.results import DatasetResults
from plantbench.core.words import p_text, percent
from plantbench.engine.result import Result
from plantbench.engine.task import Task

LARGE_LOSS = 0.05  # of accuracy
VARIANT_TITLES = ("As it is", "Swapped within the class", "Swapped between classes", "Blanked")


def swapped(graph: Graph, number: int, name: str, side: np.ndarray, count: int) -> Task[Swaps]:
    """Of at most `count` images on one side of the fold with this number."""
    task = graph.task(steps.swaps, f"swaps/fold{number}/{name}", min(count, graph.n_images) * 0.04)
    return task(
        graph.view, graph.truth, side, count, graph.working_shape, graph.seed("swaps", number)
    )


def _verdict(title: str, found: dict[str, float]) -> str:
    change = (
        f"on backgrounds of other classes it is right for {found['accuracy_between']:.1%} of "
        f"plants, against {found['accuracy_within']:.1%} on other backgrounds of their own class"
    )
    if not found["uses_background"]:
        bound = max(0, 100 * (found["swap_loss"] + found["swap_loss_margin"]))
        return (
            f"{title} shows no clear use of the background: {change}. It may lose up to "
            f"{bound:.1f} points that way."
        )
    if found["swap_loss"] >= LARGE_LOSS:
        return f"Don't trust {title} on new backgrounds: {change}."
    return f"{title} leans a little on the background: {change}."


def _row(title: str, found: dict[str, float]) -> list[str]:
    loss = f"{100 * found['swap_loss']:.1f} ± {100 * found['swap_loss_margin']:.1f}"
    accuracies = [percent(found[f"accuracy_{variant}"]) for variant in VARIANTS]
    return [title, *accuracies, loss, p_text(found["swap_p"])]


class Reliance(Check):
    name = "reliance"
    tables = (AuditSettings,)
    needs_strict_protocol = True

    def tasks(self, experiment: Experiment) -> Iterator[Task[Result]]:
        graph, settings = experiment.graph, experiment.job.table(AuditSettings)
        folds, count = graph.folds(), math.ceil(settings.swapped / graph.n_folds)
        made = [swapped(graph, k, "test", fold.split.test, count) for k, fold in enumerate(folds)]
        if experiment.classifiers:
            yield graph.finding(steps.swap_pictures)(made[0].result)
        for model in experiment.classifiers:
            predicted = []
            for fold, swaps in zip(folds, made, strict=True):
                task = graph.task(
                    steps.on_swaps, fold.path(model.name, "on_swaps"), 2 * swaps.seconds
                )
                predicted.append(task(model.predictor(fold), swaps.result).result.predicted)
            results = [swaps.result for swaps in made]
            yield model.finding(steps.reliance)(results, predicted, graph.truth, settings.alpha)

    def findings(self, data: DatasetResults) -> Iterator[str]:
        for model, scores in data.main(SwapScores).items():
            yield _verdict(data.title(model), scores.measures)

    def section(self, data: DatasetResults) -> Iterator[Block]:
        from plantbench.checks.reliance.figures import examples

        if not (found := data.main(SwapScores)):
            return
        rows = [_row(data.title(model), scores.measures) for model, scores in found.items()]
        yield Heading("Do the models use that?")
        yield NamedTable("reliance", Table(["Model", *VARIANT_TITLES, "Loss (points)", "p"], rows))
        yield Paragraph(
            f"Accuracy on {next(iter(found.values())).images} held-out plants. Pasting costs "
            "accuracy by itself, so the loss is from the swap within a class to the swap between "
            "classes."
        )
        if pictures := data.one(SwapPictures):
            yield Plot(
                "swaps",
                examples(pictures),
                "What the models were shown",
                "Each plant as it is, on another background of its class, on one of another class, "
                "and on grey.",
            )

    def methods(self, data: DatasetResults) -> Iterator[str]:
        if data.main(SwapScores):
            yield (
                "Each model was tested with backgrounds swapped between classes, against swaps "
                "within a class."
            )
