"""The first paper's maps: of the network's decisions, and of the learned factors."""

from collections.abc import Iterator

import numpy as np
from markupsafe import Markup
from pydantic import PositiveInt

from plantbench.checks.saliency import results, steps
from plantbench.checks.saliency.results import (
    DECISIONS_TEST,
    FACTORS_TEST,
    Decisions,
    TestedFactors,
)
from plantbench.core.blocks import Block, Heading, Paragraph, Plot
from plantbench.core.check import Check
from plantbench.core.experiment import Experiment
from plantbench.core.model import Model
from plantbench.core.results import DatasetResults
from plantbench.core.settings import SettingsTable, Share
from plantbench.engine.result import Result
from plantbench.engine.task import Task
from plantbench.models.latent.model import SearchedFactors, choices_of
from plantbench.models.latent.selection import SelectedFactors, selected_factors
from plantbench.models.vgg16_paper.model import PaperVGG16

MOST_FACTORS = 24  # in a figure


class SaliencySettings(SettingsTable):
    key = "saliency"

    permutations: PositiveInt = 10_000
    alpha_lrp: Share = 0.005
    alpha_latent: Share = 0.001


def _test(model: Model, protocol: str, place: str, maps: np.ndarray) -> Task[Result]:
    permutations = model.job.table(SaliencySettings).permutations
    test = model.finding(steps.significance, 0.5 + permutations * 5e-5, protocol, place)
    return test(maps, permutations, model.graph.seed("saliency"))


def _factor_tasks(model: SearchedFactors) -> Iterator[Task[Result]]:
    yield from model.searches
    chosen, label = model.searches[-1].result, model.graph.truth.label
    for protocol, rules in model.graph.protocols.items():
        select = model.finding(selected_factors, protocol=protocol)
        selected = select(
            chosen.features, chosen.relevance, chosen.maps, label, model.selector(rules)
        )
        yield selected
        yield _test(model, protocol, FACTORS_TEST, selected.result.maps)


def _decision_tasks(model: PaperVGG16) -> Iterator[Task[Result]]:
    graph, protocol = model.graph, model.job.protocols[0]
    predictors = [
        [model.predictor(fold) for fold in graph.folds(protocol, repeat)]
        for repeat in range(model.job.cv.repeats)
    ]
    explain = model.finding(steps.lrp, model.trunk_seconds, protocol)
    explained = explain(graph.pixels.pixels, predictors, model.evaluation(protocol).result)
    index, maps = explained.result.index, explained.result.maps
    yield explained
    yield _test(model, protocol, DECISIONS_TEST, maps)
    yield model.finding(steps.photographs, 1, protocol)(graph.view, index, maps)


def _on_the_plant(data: DatasetResults, found: Decisions) -> str:
    share, chance = (
        found.images.on_plant[found.judged],
        found.images.on_plant_by_chance[found.judged],
    )
    judged = f"{len(found.judged)} rightly labelled images that show a plant"
    verdict = f"It did better than chance in all {judged}."
    if suspicious := np.sum(share <= chance):
        verdict = f"In {suspicious} of {judged} it did no better than chance: look at those."
    return (
        f"In its best fold, {data.title(found.model)} put {share.mean():.0%} of its relevance on "
        f"or beside the plants, where chance would put {chance.mean():.0%}. {verdict}"
    )


def _decision_plots(data: DatasetResults, found: Decisions) -> Iterator[Plot]:
    from plantbench.checks.saliency import figures

    alpha, title = data.job.table(SaliencySettings).alpha_lrp, data.title(found.model)
    outline = "whatever is green, so a neighbouring plant counts too"
    if data.about["has_masks"]:
        outline = "the data set's mask, or else whatever is green"
    yield Plot(
        "decisions-on-plant",
        figures.on_plant(data, found, alpha),
        f"{title}: relevance that lies on the plant",
        f"Rightly labelled test images of the best fold under {data.protocol_title(found.protocol)}"
        ": the photograph, its layer-wise relevance (bright is more) with the plant outlined, and "
        f"the pixels at p < {alpha}. The outline is {outline}.",
        number=8,
    )
    yield Plot(
        "decisions-off-plant",
        figures.off_plant(data, found, alpha),
        f"{title}: the most suspicious cases",
        "The rightly labelled images with the least relevance on the plant, compared with chance. "
        "Bright spots on soil, stones or other plants suggest a right answer for the wrong reason.",
        number=9,
    )


def _factor_plot(data: DatasetResults, found: TestedFactors) -> Plot:
    from plantbench.checks.saliency import figures

    alpha, count = data.job.table(SaliencySettings).alpha_latent, len(found.selected.factor)
    caption = (
        "Above, how much each pixel varies as one feature moves; below, the pixels at "
        f"p < {alpha}. ρ is the rank correlation with the label. This selection uses all images, "
        "for display; a strict fold makes its own, and its own model."
    )
    if found.selected.none_passed:
        caption += " No feature passed the test, so this is the strongest."
    elif count > MOST_FACTORS:
        caption += f" These are the strongest {MOST_FACTORS} of {count}."
    return Plot(
        f"factors-{found.model}-{found.protocol}",
        figures.factor_maps(found, MOST_FACTORS, alpha),
        f"{data.title(found.model)}: the selected features, by the rules of "
        f"{data.protocol_title(found.protocol)}",
        caption,
        number=10,
    )


class Saliency(Check):
    name = "saliency"
    tables = (SaliencySettings,)

    def tasks(self, experiment: Experiment) -> Iterator[Task[Result]]:
        for factors in experiment.of_kind(SearchedFactors):
            yield from _factor_tasks(factors)
        for network in experiment.of_kind(PaperVGG16):
            yield from _decision_tasks(network)

    def findings(self, data: DatasetResults) -> Iterator[str]:
        decisions = results.decisions(data)
        if decisions and len(decisions.judged):
            yield _on_the_plant(data, decisions)
        for model in data.of(SelectedFactors, data.protocols[0]):
            folds = [each for each in choices_of(data, model) if "selected" in each]
            if folds and not any(each["none_passed"] for each in folds):
                count = np.median([len(each["selected"]) for each in folds])
                yield (
                    f"The {data.title(model)} classifier typically rests on {count:.0f} learned "
                    "features; the maps below show the regions that such features describe."
                )

    def section(self, data: DatasetResults) -> Iterator[Block]:
        decisions, factors = results.decisions(data), results.distinct_factors(data)
        if decisions or factors:
            note = Markup(
                "A significant pixel (green) lies where relevance is <i>clustered</i> more than in "
                "{:,} shuffles of the same map. Any smooth map has such pixels, so they are no "
                "proof that a region matters. Dark green also holds when all pixels are tested at "
                "once."
            )
            yield Heading("What do the models look at?")
            yield Paragraph(note.format(data.job.table(SaliencySettings).permutations), "note")
        if decisions:
            yield from _decision_plots(data, decisions)
        for each in factors:
            yield _factor_plot(data, each)

        searched = [kind for kind in data.kinds.values() if issubclass(kind, SearchedFactors)]
        if plots := [plot for kind in searched for plot in kind.size_plots(data)]:
            yield Heading("How were the models' sizes chosen?")
            yield from plots
