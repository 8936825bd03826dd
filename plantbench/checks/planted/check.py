"""The benchmark with known truth: planted artefacts, who leans on them and who finds them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from scipy.special import ndtri

from plantbench.checks.explanations.methods import TITLES
from plantbench.checks.planted.steps import Trial
from plantbench.checks.planted.trials import PlantedSettings, trial_tasks
from plantbench.core.blocks import Block, Heading, NamedTable, Paragraph, Table
from plantbench.core.check import Check
from plantbench.core.experiment import Experiment
from plantbench.core.results import DatasetResults
from plantbench.core.words import ALPHA, listed, percent, points
from plantbench.data.artefacts import WORDS
from plantbench.engine.task import Task
from plantbench.models.latent.model import Factors

CLEAR_LEAN = 0.1
LEGEND = Markup(
    "An artefact was planted in some images of one class ({}), and each model was trained again, "
    "on at most {} images. <b>Lean</b>: how many more of the other classes' test images get that "
    "class when they are given the artefact. <b>AUROC</b>: how well the ranking by relevance off "
    "the plant picks out the affected test images, which it can do only if the model leans. "
    "A cue that changes the whole image has no place to be found in, and its lean is over that of "
    "a model that never saw it."
)


class Outcome(NamedTuple):
    artefact: str
    rate: float
    model: str
    affected: int
    figures: dict[str, float]

    @property
    def title(self) -> str:
        return f"{self.artefact.replace('_', ' ')} in {self.rate:.0%}"

    @property
    def lean(self) -> float:
        return self.figures["lean"]


def _outcomes(data: DatasetResults) -> list[Outcome]:
    return [
        Outcome(kind, rate, model, trial.affected, trial.measures)
        for name, (kind, rate) in data.job.table(PlantedSettings).trials().items()
        for model, trial in data.main(Trial, f"{Trial.place}/{name}").items()
    ]


def _fooled(outcomes: list[Outcome]) -> Iterator[Outcome]:
    """Each model's worst trial, if it clearly leaned in that."""
    for model in dict.fromkeys(each.model for each in outcomes):
        own = [each for each in outcomes if each.model == model]
        worst = max(own, key=lambda each: each.lean)
        for_being_worst = ndtri(ALPHA / 2 / len(own)) / ndtri(ALPHA / 2)
        if worst.lean > for_being_worst * worst.figures["lean_margin"] and worst.lean >= CLEAR_LEAN:
            yield worst


def _leans(data: DatasetResults, outcomes: list[Outcome]) -> Table:
    rows = []
    for each in outcomes:
        lean = points(each.lean, each.figures["lean_margin"])
        auroc = f"{each.figures['ranking_auroc']:.3f}" if "ranking_auroc" in each.figures else "–"
        rows.append([each.title, data.title(each.model), lean, auroc, str(each.affected)])
    header = ["Artefact", "Model", "Lean (points)", "Ranking's AUROC", "Affected test images"]
    return Table(header, rows)


def _found_by(trials: list[Outcome]) -> Table:
    rows = []
    for method, title in TITLES.items():
        shares = [each.figures.get(f"on_artefact.{method}", np.nan) for each in trials]
        if not np.isnan(shares).all():
            rows.append([title, *map(percent, shares)])
    return Table(["Method", *(each.title for each in trials)], rows)


class Planted(Check):
    name = "planted"
    tables = (PlantedSettings,)
    needs_strict_protocol = True

    def tasks(self, experiment: Experiment) -> Iterator[Task[Trial]]:
        return trial_tasks(experiment)

    def findings(self, data: DatasetResults) -> Iterator[str]:
        fooled = list(_fooled(_outcomes(data)))
        if fooled:
            models = [
                f"{data.title(each.model)} ({each.lean:.0%}, by {WORDS[each.artefact]})"
                for each in fooled
            ]
            yield (
                "Planted in one class, an artefact drew images of other classes to it in "
                f"{listed(models)}."
            )
        unsupervised = [each for each in fooled if issubclass(data.kinds[each.model], Factors)]
        if unsupervised:
            models = [data.title(each.model) for each in unsupervised]
            yield f"So learning factors without labels is no safeguard, as {listed(models)} showed."

    def section(self, data: DatasetResults) -> Iterator[Block]:
        settings, outcomes = data.job.table(PlantedSettings), _outcomes(data)
        if not outcomes:
            return
        yield Heading("Would a shortcut be taken, and would it be found?")
        yield Paragraph(LEGEND.format(settings.label or "the commonest", settings.images))
        yield NamedTable("planted", _leans(data, outcomes))
        explained = [each for each in outcomes if "on_artefact.chance" in each.figures]
        for model in data.job.models:
            if own := [each for each in explained if each.model == model]:
                title = f"Each method's share of relevance on the artefact, for {data.title(model)}"
                yield Heading(title, minor=True)
                yield NamedTable(f"planted-methods-{model}", _found_by(own))
