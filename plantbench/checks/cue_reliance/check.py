"""The verdict on each model."""

from collections.abc import Iterator

from plantbench.checks.acquisition.check import HOW, test_of
from plantbench.checks.acquisition.cues import cues_of
from plantbench.checks.acquisition.steps import CueTest
from plantbench.checks.cue_reliance import steps
from plantbench.checks.cue_reliance.steps import CueFollowing
from plantbench.checks.exchange import LARGE_LOSS, donors_for_tests, predicted_on, table_row
from plantbench.checks.preprocessing import unless_set_up_wrongly
from plantbench.checks.settings import AuditSettings
from plantbench.core.blocks import Block, Heading, NamedTable, Paragraph, Table
from plantbench.core.check import Check
from plantbench.core.experiment import Experiment
from plantbench.core.results import DatasetResults
from plantbench.core.verdict import Verdict
from plantbench.core.words import listed
from plantbench.engine.result import Result
from plantbench.engine.task import Task

NAME = "uses_acquisition"
VARIANTS = ("original", "within", "between")
HEADER = ["Model", "As it is", "Cues of its class", "Cues of another", "Loss (points)", "p"]


def _verdict(model: str, title: str, test: CueTest, scores: CueFollowing) -> Verdict:
    found, unknown = scores.measures, f"It is unknown whether {title} uses {HOW}"
    if not scores.images and scores.answer == "no":
        summary = f"No cue that was measured gives the label away, so {title} has none to use."
        return Verdict(NAME, "no", summary, model)
    if not scores.images:
        remedy = "It can be tested only with a cue that gives the label away and can be imitated."
        return Verdict(NAME, "unknown", f"{unknown}. {remedy}", model)
    between, within = found["cue_accuracy_between"], found["cue_accuracy_within"]
    change = (
        f"with the cues of other classes its balanced accuracy is {between:.1%}, against "
        f"{within:.1%} with other cues of the image's own class"
    )
    if scores.answer == "yes" and found["cue_loss"] >= LARGE_LOSS:
        cues = f"{'at least one of ' if test.imitated[1:] else ''}{listed(test.imitated)}"
        summary = f"Don't trust {title} with another camera, since it uses {cues}"
        return Verdict(NAME, "yes", f"{summary}: {change}.", model)
    if scores.answer == "yes":
        return Verdict(NAME, "yes", f"{title} leans a little on {HOW}: {change}.", model)
    if scores.answer == "no":
        return Verdict(NAME, "no", f"{title} hardly uses {HOW}, if at all: {change}.", model)
    remedy = "Photographs of all classes, taken in one way, would tell."
    if scores.doubt == "too few":
        remedy = "More images, from more groups, would tell."
    return Verdict(NAME, "unknown", f"{unknown}: {change}. {remedy}", model)


def _tested(data: DatasetResults) -> dict[str, CueFollowing]:
    return {model: scores for model, scores in data.main(CueFollowing).items() if scores.images}


class CueReliance(Check):
    name = "cue_reliance"
    tables = (AuditSettings,)
    needs_strict_protocol = True

    def tasks(self, experiment: Experiment) -> Iterator[Task[Result]]:
        graph, settings = experiment.graph, experiment.job.table(AuditSettings)
        cues, test = cues_of(graph), test_of(graph)
        yield test
        made = []
        for number, donors in enumerate(donors_for_tests(graph)):
            seconds = min(donors.count, graph.n_images) * 0.04
            swap = graph.task(steps.cue_swaps, f"cue_swaps/fold{number}", seconds)
            made.append(swap(graph.view, graph.plants, cues, test.result, donors))
        for model in experiment.classifiers:
            yield model.finding(steps.cue_reliance)(
                [each.result for each in made],
                predicted_on(model, "on_cue_swaps", made),
                test.result,
                graph.truth,
                settings.alpha,
            )

    def verdicts(self, data: DatasetResults) -> Iterator[Verdict]:
        if test := data.one(CueTest):
            for model, scores in data.main(CueFollowing).items():
                yield unless_set_up_wrongly(data, _verdict(model, data.title(model), test, scores))

    def findings(self, data: DatasetResults) -> Iterator[str]:
        """A model that wasn't tested adds nothing to the verdict on the data."""
        return (each.summary for each in self.verdicts(data) if each.model in _tested(data))

    def section(self, data: DatasetResults) -> Iterator[Block]:
        names = [f"cue_accuracy_{variant}" for variant in VARIANTS]
        rows = [
            table_row(data.title(model), scores.measures, names, "cue")
            for model, scores in _tested(data).items()
        ]
        if rows:
            yield Heading("Do the models use those cues?")
            yield NamedTable("cue-reliance", Table(HEADER, rows))
            yield Paragraph(
                "Balanced accuracy on a sample of held-out images that were given another image's "
                "values of the telling cues."
            )

    def methods(self, data: DatasetResults) -> Iterator[str]:
        if _tested(data):
            yield "The cues that predicted the label were exchanged between images for each model."
