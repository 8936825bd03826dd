"""The verdict on each model, from its accuracy on swapped backgrounds."""

from collections.abc import Iterator

from plantbench.checks.exchange import LARGE_LOSS, Donors, donors_for_tests, predicted_on, table_row
from plantbench.checks.preprocessing import unless_set_up_wrongly
from plantbench.checks.reliance import steps
from plantbench.checks.reliance.steps import VARIANTS, SwapPictures, Swaps, SwapScores
from plantbench.checks.settings import AuditSettings
from plantbench.core.blocks import Block, Heading, NamedTable, Paragraph, Plot, Table
from plantbench.core.check import Check
from plantbench.core.experiment import Experiment
from plantbench.core.graph import Graph
from plantbench.core.results import DatasetResults
from plantbench.core.verdict import Verdict
from plantbench.engine.result import Result
from plantbench.engine.task import Task
from plantbench.models.background import Background

NAME = "uses_background"
VARIANT_TITLES = ("As it is", "Swapped within the class", "Swapped between classes", "Blanked")


def swapped(graph: Graph, path: str, donors: Donors) -> Task[Swaps]:
    task = graph.task(steps.swaps, f"swaps/{path}", min(donors.count, graph.n_images) * 0.04)
    return task(graph.view, graph.plants, donors)


def _score(scores: SwapScores) -> str:
    """Format 1, which has no answer, stored the plain one."""
    return "balanced accuracy" if scores.answer else "accuracy"


def _verdict(model: str, title: str, scores: SwapScores) -> Verdict:
    found, unknown = scores.measures, f"It is unknown whether {title} uses the background"
    if scores.doubt == "nothing to exchange":
        summary = f"{unknown}: too few images have one. Images that show it, or masks, would tell."
        return Verdict(NAME, "unknown", summary, model)
    change = (
        f"on backgrounds of other classes its {_score(scores)} is {found['accuracy_between']:.1%}, "
        f"against {found['accuracy_within']:.1%} on other backgrounds of the plant's own class"
    )
    if found.get(NAME) and found["swap_loss"] >= LARGE_LOSS:
        return Verdict(NAME, "yes", f"Don't trust {title} on new backgrounds: {change}.", model)
    if found.get(NAME):
        return Verdict(NAME, "yes", f"{title} leans a little on the background: {change}.", model)
    bound = f"{max(0, 100 * (found['swap_loss'] + found['swap_loss_margin'])):.1f} points"
    if scores.answer == "no":
        summary = (
            f"{title} hardly uses the background, if at all: {change}. It loses at most {bound}."
        )
        return Verdict(NAME, "no", summary, model)
    remedy = f"It may lose up to {bound}. More images, from more groups, would tell."
    if scores.doubt == "any exchange harms":
        remedy = (
            f"It has {found['accuracy_original']:.1%} on the images as they are, so any pasting "
            "upsets it. Photographs of each class on other backgrounds would tell."
        )
    elif scores.answer is None:
        remedy = "Run the audit again to tell."
    return Verdict(NAME, "unknown", f"{unknown}: {change}. {remedy}", model)


def _tested(data: DatasetResults) -> dict[str, SwapScores]:
    return {model: scores for model, scores in data.main(SwapScores).items() if scores.measures}


class Reliance(Check):
    name = "reliance"
    tables = (AuditSettings,)
    baselines = (Background.name,)
    needs_strict_protocol = True

    def tasks(self, experiment: Experiment) -> Iterator[Task[Result]]:
        graph, settings = experiment.graph, experiment.job.table(AuditSettings)
        each_fold = enumerate(donors_for_tests(graph))
        made = [swapped(graph, f"fold{number}/test", donors) for number, donors in each_fold]
        if experiment.classifiers:
            yield graph.finding(steps.swap_pictures)(made[0].result)
        for model in experiment.classifiers:
            results, predicted = (
                [each.result for each in made],
                predicted_on(model, "on_swaps", made),
            )
            yield model.finding(steps.reliance)(
                results, predicted, graph.plants, graph.truth, settings.alpha
            )

    def verdicts(self, data: DatasetResults) -> Iterator[Verdict]:
        for model, scores in data.main(SwapScores).items():
            yield unless_set_up_wrongly(data, _verdict(model, data.title(model), scores))

    def section(self, data: DatasetResults) -> Iterator[Block]:
        from plantbench.checks.reliance.figures import examples

        if not (found := _tested(data)):
            return
        names = [f"accuracy_{variant}" for variant in VARIANTS]
        rows = [table_row(data.title(m), each.measures, names, "swap") for m, each in found.items()]
        yield Heading("Do the models use the background?")
        yield NamedTable("reliance", Table(["Model", *VARIANT_TITLES, "Loss (points)", "p"], rows))
        first = next(iter(found.values()))
        yield Paragraph(
            f"{_score(first).capitalize()} on a sample of {first.images} held-out plants, so the "
            "first column may differ from the ranking. "
            "Pasting costs accuracy by itself, so the loss is from the swap within a class to the "
            "swap between classes."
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
        if _tested(data):
            yield (
                "Each model was tested with backgrounds swapped between classes, against swaps "
                "within a class."
            )
