"""The ranking of each model's test images by their relevance off the plant."""

import math
from collections.abc import Iterator

import numpy as np

from plantbench.checks.explanations.methods import TITLES
from plantbench.checks.settings import AuditSettings
from plantbench.checks.suspects import steps
from plantbench.checks.suspects.steps import OffPlant, Ranking
from plantbench.core.blocks import Block, Details, Heading, NamedTable, Plot, Table
from plantbench.core.check import Check
from plantbench.core.experiment import Experiment
from plantbench.core.graph import Fold
from plantbench.core.model import Model
from plantbench.core.predictor import OCCLUSION
from plantbench.core.results import DatasetResults
from plantbench.core.words import Citation, percent
from plantbench.engine.task import Task
from plantbench.models.own.base import Own

MAP_SECONDS = 0.05
OWN_RANKED = 100  # images
ROWS_ON_PAGE = 20
LAPUSCHKIN = Citation(
    "Lapuschkin et al. 2019",
    "Lapuschkin S, et al. (2019). Unmasking Clever Hans predictors and assessing what machines "
    "really learn. Nature Communications 10:1096.",
)


def examined(model: Model, fold: Fold, count: int) -> Task[OffPlant]:
    graph = model.graph
    seconds = 3 + min(count, graph.n_images / 3) * MAP_SECONDS
    return graph.task(steps.off_plant, fold.path(model.name, "off_plant"), seconds)(
        model.predictor(fold),
        model.fit(fold).result.predicted,
        graph.view,
        fold.split.test,
        math.ceil(count / model.map_cost),
        graph.plants,
        graph.seed("suspects"),
    )


def _ranked(model: Model, count: int) -> Task[Ranking]:
    graph, each = model.graph, math.ceil(count / model.graph.n_folds)
    folds = [examined(model, fold, each).result for fold in graph.folds()]
    rank = model.finding(steps.suspects, 2)
    return rank(folds, graph.view, graph.plants, graph.seed("patterns"))


def _rankings(data: DatasetResults) -> dict[str, Ranking]:
    return {model: found for model, found in data.main(Ranking).items() if len(found.index)}


def _made_by(found: Ranking) -> str:
    if found.method == OCCLUSION:
        return " The maps are by occlusion, which covers each part in turn and needs no gradients."
    return (
        f" The maps are by {TITLES[found.method]}."
        if found.method and found.method in TITLES
        else ""
    )


def _table(data: DatasetResults, found: Ranking) -> Table:
    header = ["File", "Label", "Predicted", "Relevance off plant", "Area off plant"]
    rows = [
        [
            str(data.labels.file[image]),
            data.classes[data.labels.label[image]],
            data.classes[found.predicted[row]],
            percent(found.share[row]),
            percent(found.chance[row]),
            f"{found.fall[row]:.1f}",
            str(found.pattern[row] + 1),
        ]
        for row, image in enumerate(found.index)
    ]
    return Table([*header, "Fall in log odds", "Pattern"], rows)


class Suspects(Check):
    name = "suspects"
    tables = (AuditSettings,)
    citations = (LAPUSCHKIN,)

    def tasks(self, experiment: Experiment) -> Iterator[Task[Ranking]]:
        for model in experiment.classifiers:
            yield _ranked(model, experiment.job.table(AuditSettings).ranked)

    def findings(self, data: DatasetResults) -> Iterator[str]:
        for model, found in _rankings(data).items():
            yield (
                f"{data.title(model)} puts {found.share.mean():.0%} of its relevance off the "
                f"plant, on {found.chance.mean():.0%} of the area. In "
                f"{np.sum(found.share > found.chance)} of {len(found.index)} images relevance is "
                "denser there than on the plant."
            )

    def section(self, data: DatasetResults) -> Iterator[Block]:
        from plantbench.checks.suspects import figures

        for model, found in _rankings(data).items():
            yield Heading(f"Where does {data.title(model)} look away from the plant?")
            yield Plot(
                f"suspects-{model}",
                figures.worst(data, found),
                "The most suspicious held-out images",
                "Under the class that the model named. They rank by how much denser relevance is "
                "off the plant than on it, and by how far the decision falls on a typical "
                f"background.{_made_by(found)}",
            )
            yield Plot(
                f"patterns-{model}",
                figures.patterns(data, found),
                "Recurring patterns",
                "The maps, clustered by where their relevance lies (SpRAy): each cluster's mean, "
                "and its most typical images. Beware of one that is off the plant and of one "
                "class.",
            )
            table = NamedTable(f"suspects-{model}", _table(data, found), ROWS_ON_PAGE)
            yield Details("The ranking, of which tables/ has all", [table])

    def methods(self, data: DatasetResults) -> Iterator[str]:
        if _rankings(data):
            yield (
                "Relevance maps were ranked by their share off the plant, and clustered "
                f"({LAPUSCHKIN})."
            )
        for model, found in _rankings(data).items():
            if found.method in (*TITLES, OCCLUSION):
                name = TITLES.get(str(found.method), found.method)
                yield f"The maps of {data.title(model)} were made by {name}."


class OwnSuspects(Suspects):
    """A short look at users' models, in a study that explains the built-in ones in its own way."""

    name = "own_suspects"

    def tasks(self, experiment: Experiment) -> Iterator[Task[Ranking]]:
        for model in experiment.of_kind(Own):
            yield _ranked(model, OWN_RANKED)
