"""Each remedied model, before and after."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from plantbench.checks.cue_reliance.steps import CueFollowing
from plantbench.checks.reliance.steps import SwapScores
from plantbench.core.blocks import Block, Heading, NamedTable, Paragraph, Table
from plantbench.core.check import Check
from plantbench.core.evaluation import Evaluation
from plantbench.core.results import DatasetResults
from plantbench.core.settings import original_name
from plantbench.core.words import listed, percent_within, points
from plantbench.remedies.remedied import Remedied, choices_of
from plantbench.stats.outcomes import Outcomes, difference

LOSSES = {
    "other classes' backgrounds": (SwapScores, "swap_loss"),
    "other classes' cues": (CueFollowing, "cue_loss"),
}


def _pairs(data: DatasetResults) -> Iterator[tuple[str, str]]:
    scored = data.of(Evaluation, data.protocols[0])
    for name in scored:
        if issubclass(data.kinds[name], Remedied) and original_name(name) in scored:
            yield original_name(name), name


class Change(NamedTuple):
    where: str
    before: Outcomes
    after: Outcomes

    @property
    def gain(self) -> str:
        found = difference(self.after, self.before)
        return points(found.value, found.margin)


def _changes(data: DatasetResults, pair: tuple[str, str]) -> Iterator[Change]:
    """Under each protocol that has scored both. The usual test comes first."""
    for protocol in [data.protocols[0], *data.transfers]:
        if set(pair) <= data.of(Evaluation, protocol).keys():
            where = data.conditions(protocol) if protocol in data.transfers else "in the usual test"
            yield Change(where, *(data.outcomes(protocol, model, balanced=True) for model in pair))


def _losses(data: DatasetResults, pair: tuple[str, str]) -> Iterator[tuple[str, list[list[float]]]]:
    """Each model's loss and its margin."""
    for words, (kind, name) in LOSSES.items():
        found = [each.measures for model, each in data.main(kind).items() if model in pair]
        if sum(name in each for each in found) == len(pair):
            found = [data.main(kind)[model].measures for model in pair]
            yield words, [[each[name], each[f"{name}_margin"]] for each in found]


def _table(data: DatasetResults, pair: tuple[str, str]) -> Table:
    rows = []
    for change in _changes(data, pair):
        scores = change.before.score, change.after.score
        cells = [percent_within(each.value, *each.bounds()) for each in scores]
        rows.append([f"Balanced accuracy {change.where}", *cells, change.gain])
    for words, losses in _losses(data, pair):
        rows.append([f"Points lost with {words}", *(points(*each) for each in losses), ""])
    return Table(["", "Before", "After", "Gain (points)"], rows)


def _how_often(kinds: list[list[str]]) -> str:
    counts = Counter(each for fit in kinds for each in fit)
    return listed([f"{each} (in {count})" for each, count in counts.items()] or ["none"])


class Remedies(Check):
    name = "remedies"

    def findings(self, data: DatasetResults) -> Iterator[str]:
        for pair in _pairs(data):
            title, changes = data.title(pair[0]), list(_changes(data, pair))
            choices = choices_of(data, pair[1])
            if not any(each["remedies"] for each in choices):
                yield f"Nothing was found to remedy in {title}, so its twin is the same model."
                continue
            steps = "; and ".join(
                f"from {each.before.score.value:.1%} to {each.after.score.value:.1%} {each.where}, "
                f"a change of {each.gain} points"
                for each in changes
            )
            said = f"With the remedy, the balanced accuracy of {title} goes {steps}."
            for words, (was, now) in _losses(data, pair):
                said += (
                    f" Its loss with {words} goes from {100 * was[0]:.1f} to {points(*now)} points."
                )
            plain, remedied = changes[0].before.score.value, changes[0].after.score.value
            if remedied < plain and any(each["background"] or each["cues"] for each in choices):
                said += (
                    " The usual test rewards the shortcut, so don't choose between them by that."
                )
            yield f"{said} Its name for predict is {pair[1]}."

    def section(self, data: DatasetResults) -> Iterator[Block]:
        for pair in _pairs(data):
            choices = choices_of(data, pair[1], data.protocols[0])
            found = [["the background"] * each["background"] + each["cues"] for each in choices]
            yield Heading(f"What does the remedy do for {data.title(pair[0])}?")
            yield NamedTable(f"remedy-{pair[0]}", _table(data, pair))
            yield Paragraph(
                f"With 95% intervals. Each of the usual test's {len(choices)} fits chose its "
                "remedy from its training images alone. Shortcuts that they found: "
                f"{_how_often(found)}. "
                f"Remedies: {_how_often([each['remedies'] for each in choices])}. Where a shortcut "
                "helps in the usual test, giving it up lowers that score. Only a test in new "
                "conditions shows whether the remedy helps there."
            )
