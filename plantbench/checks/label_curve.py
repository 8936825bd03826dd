"""How many images of the new conditions must be labelled?

Only models of frozen features are asked, since they can be fitted again in a moment.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import AfterValidator, Field, PositiveInt

from plantbench.core.blocks import Block, Heading, NamedTable, Paragraph, Plot, Table
from plantbench.core.check import Check
from plantbench.core.evaluation import Evaluation, Measured
from plantbench.core.experiment import Experiment
from plantbench.core.frozen import Frozen, Head, fitted_head
from plantbench.core.labels import Truth
from plantbench.core.results import DatasetResults
from plantbench.core.rows import empty
from plantbench.core.settings import SettingsTable
from plantbench.core.shards import Shards, gathered
from plantbench.core.split import Split
from plantbench.core.target import Target
from plantbench.core.transfer import Transfer
from plantbench.core.words import listed, percent_within
from plantbench.data.splits import NEVER_TESTED, some_of_each_class
from plantbench.engine.result import Result
from plantbench.engine.task import Task, step
from plantbench.stats.outcomes import Outcomes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DRAWS = 5
Counts = Annotated[list[PositiveInt], AfterValidator(lambda v: sorted(set(v)))]


class CurveSettings(SettingsTable):
    key = "label_curve"

    counts: Counts = Field(default_factory=lambda: [5, 10, 20])


class Taught(Result):
    """An image that wasn't tested has class −1."""

    predicted: Annotated[np.ndarray, "draw image"]
    pool: Annotated[np.ndarray, "image"]  # those that were added or tested
    added: float  # of a class, on average


class Curve(Measured):
    place = "label_curve"

    count: Annotated[np.ndarray, "count"]  # that was asked for, of each class
    added: Annotated[np.ndarray, "count"]
    score: Annotated[np.ndarray, "count figure"]  # and the ends of its interval


@step
def taught(
    kind: Head,
    known: Shards,
    truth: Truth,
    train: np.ndarray,
    new: Shards,
    target: Target,
    test: np.ndarray,
    count: int,
    seed: int,
) -> Taught:
    """Fitted again with so many `test` images of each class, and tested on the rest."""
    pool = test & (target.unscored == "")
    if len(set(target.label[pool])) < 2:  # a model would only learn that this place is that class
        pool = np.zeros_like(pool)
    rows = np.flatnonzero(pool)
    predicted, added = np.full((DRAWS, len(test)), NEVER_TESTED), []
    x = np.concatenate(
        [gathered(known, np.ones_like(train), kind.inputs), gathered(new, pool, kind.inputs)]
    )
    label, group = target.label[rows], target.group[rows]
    both = Truth(np.r_[truth.label, label], np.r_[truth.group, np.char.add("new/", group)])
    kind = kind.joined_by(len(rows))
    for draw in range(DRAWS if len(rows) else 0):
        chosen = some_of_each_class(label, group, count, np.random.default_rng([seed, draw]))
        rest = ~np.isin(group, group[chosen])
        split = Split(np.r_[train, chosen], np.r_[np.zeros_like(train), rest])
        predicted[draw, rows[rest]] = fitted_head(kind, x, both, split, True, seed).predicted
        added.append(chosen.sum() / len(set(label)))
    return Taught(predicted=predicted, pool=pool, added=float(np.mean(added or 0)))


@step
def label_curve(
    target: Target, with_none: Evaluation, counts: Sequence[int], found: Sequence[Sequence[Taught]]
) -> Curve:
    """What was `found` is by count and fold. A count that adds few more images is left out."""
    label, unit = target.label, target.unit
    if not (pool := np.any([each.pool for each in found[0]], axis=0)).any():
        return empty(Curve, measures={})
    before = with_none.outcomes(Truth(label, unit), balanced=True)
    scores, added = {0: before.score_among(pool)}, [0.0]
    for count, folds in zip(counts, found, strict=True):
        mean = np.mean([each.added for each in folds if each.added] or 0)
        if mean > max(added[-1], count / 2):
            predicted = np.max([each.predicted for each in folds], axis=0)
            scores[count] = Outcomes(label, unit, np.minimum(predicted, 0), predicted, True).score
            added.append(float(mean))
    table = np.array([[each.value, *each.bounds()] for each in scores.values()])
    figures = {
        f"balanced_accuracy_with_{count}_labels{end}": value
        for count, row in zip(scores, table, strict=True)
        for end, value in zip(["", "_low", "_high"], row, strict=True)
    }
    return Curve(measures=figures, count=np.array(list(scores)), added=np.array(added), score=table)


def _curve(model: Frozen, transfer: Transfer, counts: list[int]) -> Task[Curve]:
    graph, target, found = model.graph, transfer.target.result, []
    known, new = model.examples, model.examples_in(transfer.graph)
    for count in counts:
        folds = []
        for fold, split in zip(transfer.folds, transfer.splits, strict=True):
            path = fold.path(model.name, "taught", str(count))
            task = graph.task(taught, path, DRAWS * (1 + graph.n_images * 0.001))
            learner, train, seed = model.learner(fold), fold.split.train, graph.seed("labelled")
            folds.append(
                task(
                    learner, known, graph.truth, train, new, target, split.test, count, seed
                ).result
            )
        found.append(folds)
    curve = model.finding(label_curve, protocol=transfer.protocol)
    return curve(target, transfer.evaluation(model).result, counts, found)


def _curves(data: DatasetResults, protocol: str) -> dict[str, Curve]:
    return {model: each for model, each in data.of(Curve, protocol).items() if len(each.count) > 1}


def _figure(data: DatasetResults, curves: dict[str, Curve]) -> "Figure":
    from plantbench.report.drawing import panels

    figure, (panel,) = panels(1, 3.2)
    for model, curve in curves.items():
        score, low, high = 100 * curve.score.T
        (line,) = panel.plot(curve.added, score, "o-", label=data.title(model))
        panel.fill_between(curve.added, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
    panel.set(xlabel="Labelled images added, of each class", ylabel="Balanced accuracy (%)")
    panel.set_xticks([0, *data.job.table(CurveSettings).counts])
    panel.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


class LabelCurve(Check):
    name = "label_curve"
    tables = (CurveSettings,)

    def tasks(self, experiment: Experiment) -> Iterator[Task[Curve]]:
        counts = experiment.job.table(CurveSettings).counts
        for transfer in (each for each in experiment.transfers if each.tests_one_site_at_a_time):
            for model in experiment.of_kind(Frozen):
                if counts and not model.is_baseline:
                    yield _curve(model, transfer, counts)

    def findings(self, data: DatasetResults) -> Iterator[str]:
        for protocol in data.transfers:
            if curves := _curves(data, protocol):
                model = max(curves, key=lambda name: curves[name].score[:, 0].mean())
                pairs = zip(curves[model].added, curves[model].score, strict=True)
                steps = [f"{percent_within(*score)} with {added:.0f}" for added, score in pairs]
                name = data.about["transfers"][protocol]["name"]
                where = (
                    f"the new {name}" if data.about["transfers"][protocol]["is_column"] else name
                )
                yield (
                    f"With a few labelled images of each class from {where}, {data.title(model)} "
                    f"has a balanced accuracy on the rest of {listed(steps)}."
                )

    def section(self, data: DatasetResults) -> Iterator[Block]:
        for protocol in data.transfers:
            if not (curves := _curves(data, protocol)):
                if data.of(Curve, protocol):
                    yield Paragraph(
                        f"What labelling would gain {data.conditions(protocol)} is unknown. That "
                        "needs two classes in one place, each in enough groups to add and to test."
                    )
                continue
            added = next(iter(curves.values())).added
            rows = [
                [f"{count:.3g}", *(percent_within(*each.score[row]) for each in curves.values())]
                for row, count in enumerate(added)
            ]
            header = ["Images added, of each class", *map(data.title, curves)]
            yield Heading(f"How many images must be labelled, {data.conditions(protocol)}?")
            yield NamedTable(f"{protocol}-labelled", Table(header, rows))
            yield Paragraph(
                f"Balanced accuracy on the other groups' images, over {DRAWS} draws, with 95% "
                "intervals. A class gives at most two thirds of its images, so fewer may be "
                "added than were asked for. Only models of frozen features are tried."
            )
            title = "The score as labelled images are added"
            yield Plot(f"{protocol}-labelled", _figure(data, curves), title, "With 95% intervals.")

    def methods(self, data: DatasetResults) -> Iterator[str]:
        if any(_curves(data, protocol) for protocol in data.transfers):
            most = data.job.table(CurveSettings).counts[-1]
            yield (
                f"For models of frozen features, up to {most} images of each class were also "
                f"moved from there into training, in {DRAWS} draws."
            )
