"""The verdict on the data."""

from collections.abc import Iterator

from plantbench.checks.acquisition.cues import ALL, cues_of
from plantbench.checks.acquisition.steps import TAIL, CueTest, cue_test
from plantbench.checks.giveaway import evidence, permutations_for, what_would_settle
from plantbench.checks.settings import AuditSettings
from plantbench.core.blocks import Block, Heading, NamedTable, Paragraph, Table
from plantbench.core.check import Check
from plantbench.core.experiment import Experiment
from plantbench.core.graph import Graph
from plantbench.core.results import DatasetResults
from plantbench.core.verdict import Verdict
from plantbench.core.words import listed, percent
from plantbench.engine.result import Result
from plantbench.engine.task import Task

NAME = "acquisition"
HOW = "how the images were taken"
ADVICE = "Photograph and save all classes in one way, and mix them as you go."
BY_LUCK = "the best cue under shuffled labels has"


def _telling(test: CueTest) -> list[str]:
    return [name for name in test.telling if name != ALL] or ["several faint cues"]


def _verdict(test: CueTest) -> Verdict:
    if test.answer == "yes":
        first, *others = _telling(test)
        also = f" So {'do' if others[1:] else 'does'} {listed(others)}." if others else ""
        summary = f"The label is given away by {HOW}: {evidence(test, first, BY_LUCK)}.{also}"
        return Verdict(NAME, "yes", f"{summary} {ADVICE}")
    seen = ""
    if test.observed is not None and not test.doubtful:
        seen = f": {evidence(test, 'the most telling cue', BY_LUCK)}"
    if test.answer == "no":
        tried = "; ".join(name for name in test.accuracies if name != ALL)
        summary = f"No shortcut was found in {HOW}{seen}. The cues that varied were: {tried}."
        return Verdict(NAME, "no", f"{summary} Others, like a colour profile, aren't measured.")
    remedy = what_would_settle(test)
    if test.unmeasured:
        remedy = (
            "Sharpness, noise and light are measured at the plant's edge and around it, and too "
            "few images show that. Images with some background, or masks, would tell."
        )
    elif test.doubtful:
        remedy = (
            f"Our measure of {listed(test.doubtful)} differs between the classes, but these images "
            "can't show whether the cause is the camera, or the backdrop, the plants, cropping or "
            "an export. Knowing whether all classes were taken and saved in one way would tell."
        )
    return Verdict(
        NAME,
        "unknown",
        f"It is unknown whether the label is given away by {HOW}{seen}. {remedy}",
    )


def test_of(graph: Graph) -> Task[CueTest]:
    permutations = permutations_for(graph)
    test = graph.finding(cue_test, graph.n_images * permutations.count * 8e-6)
    return test(cues_of(graph), graph.truth, permutations)


class Acquisition(Check):
    name = "acquisition"
    tables = (AuditSettings,)
    is_of_data = True

    def tasks(self, experiment: Experiment) -> Iterator[Task[Result]]:
        yield test_of(experiment.graph)

    def verdicts(self, data: DatasetResults) -> Iterator[Verdict]:
        if test := data.one(CueTest):
            yield _verdict(test)

    def section(self, data: DatasetResults) -> Iterator[Block]:
        test = data.one(CueTest)
        if not test or not test.accuracies:
            return
        tells = dict.fromkeys(test.telling, "yes") | dict.fromkeys(test.doubtful, "unclear")
        rows = [
            [name[0].upper() + name[1:], percent(accuracy), tells.get(name, "")]
            for name, accuracy in test.accuracies.items()
        ]
        yield Heading(f"Does {HOW} give the label away?")
        yield NamedTable("cues", Table(["Cue", "Balanced accuracy from it alone", "Tells"], rows))
        yield Paragraph(
            "Sharpness is measured at the plant's edge, and noise and light around it; each "
            "counts only if the plant, and any backdrop that isn't blank, change in the same way. "
            "The others come from the file. A cue that is unknown, or the same in all images, is "
            "left out. A cue tells if it beats the best cue under shuffles of the groups' labels, "
            f"at p ≤ {data.job.table(AuditSettings).alpha}."
        )

    def methods(self, data: DatasetResults) -> Iterator[str]:
        if (test := data.one(CueTest)) and test.accuracies:
            cues = [name for name in test.accuracies if name != ALL]
            yield (
                f"Cues of {HOW} ({'; '.join(cues)}) were tested in the same way, each against the "
                "best of them in every shuffle. Those measured in the pixels were also tried with "
                "a smoother classifier, and a cue was ruled out by a one-sided bound of "
                f"{1 - TAIL:.0%}."
            )
