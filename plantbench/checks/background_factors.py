"""Which of a model's learned factors describe the background, and how it does without them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

import numpy as np

from plantbench.checks.exchange import Donors
from plantbench.checks.reliance.check import swapped
from plantbench.checks.reliance.steps import Swaps, SwapScores
from plantbench.core.blocks import Block, Heading, NamedTable, Paragraph, Table
from plantbench.core.check import Check
from plantbench.core.evaluation import Evaluation, Measured, evaluation
from plantbench.core.experiment import Experiment
from plantbench.core.predictor import HasFeatures
from plantbench.core.results import DatasetResults
from plantbench.core.words import percent
from plantbench.engine.result import Result
from plantbench.engine.task import Task, gpu_step, step
from plantbench.models.latent.classifier import choices_in
from plantbench.models.latent.model import Factors

SWAPPED = 100  # training images that tell a factor of the background from one of the plant
OF_BACKGROUND = 0.5  # the share above which a factor is


class PlantFactors(Result):
    background_share: Annotated[np.ndarray, "feature"]
    features: Annotated[np.ndarray, "image feature"]  # with those of the background zeroed


class FactorShares(Measured):
    """Among the factors that each fold's classifier uses. Those listed are the first fold's."""

    place = "background_factors"

    factor: Annotated[np.ndarray, "factor"]
    background_share: Annotated[np.ndarray, "factor"]


@gpu_step
def plant_factors(predictor: HasFeatures, made: Swaps, features: np.ndarray) -> PlantFactors:
    """A factor is of the background if it follows a pasted image's more than its plant."""
    if not len(made.index):
        return PlantFactors(background_share=np.zeros(features.shape[1]), features=features)

    def factors_of(images: np.ndarray) -> np.ndarray:
        return np.concatenate([predictor.features(batch) for batch in predictor.prepared(images)])

    own, pasted, donor = factors_of(made.original), factors_of(made.between), factors_of(made.donor)
    by_background = np.mean((pasted - own) ** 2, axis=0)
    by_plant = np.mean((pasted - donor) ** 2, axis=0)
    share = by_background / np.maximum(by_background + by_plant, 1e-300)
    return PlantFactors(background_share=share, features=features * (share <= OF_BACKGROUND))


@step
def background_factors(
    shares: Sequence[np.ndarray],
    fitted: Sequence[Mapping[str, object]],
    before: Evaluation,
    after: Evaluation,
) -> FactorShares:
    selected = [np.array(choices_in(fold).get("selected", []), dtype=int) for fold in fitted]
    used = [share[factors] for share, factors in zip(shares, selected, strict=True)]
    figures = {
        "factors_used": np.mean([len(share) for share in used]),
        "background_factors": np.mean([np.sum(share > OF_BACKGROUND) for share in used]),
        "accuracy_with_background_factors": before.accuracy[0],
        "accuracy_without_background_factors": after.accuracy[0],
    }
    return FactorShares(factor=selected[0], background_share=used[0], measures=figures)


def _task(model: Factors) -> Task[FactorShares]:
    graph, folds, shares, refits = model.graph, model.graph.folds(), [], []
    for number, fold in enumerate(folds):
        train, seed = fold.split.train, graph.seed("swaps", number)
        donors = Donors(graph.truth, train, train, SWAPPED, seed)
        made = swapped(graph, f"fold{number}/train", donors).result
        sort_out = graph.task(plant_factors, fold.path(model.name, "plant_factors"), 5)
        kept = sort_out(model.predictor(fold), made, model.embedding(fold).result.features).result
        shares.append(kept.background_share)
        refits.append(model.classify(fold.path(model.name, "refit"), fold, kept.features).result)
    evaluate = model.finding(evaluation, place="refit")
    return model.finding(background_factors)(
        shares,
        [model.fit(fold).result.fitted for fold in folds],
        before=model.evaluation(graph.main_protocol).result,
        after=evaluate(graph.labels.result, [[fold.split for fold in folds]], [refits]).result,
    )


def _row(title: str, found: FactorShares) -> list[str]:
    figures, which = found.measures, found.factor[found.background_share > OF_BACKGROUND]
    return [
        title,
        f"{figures['background_factors']:.1f} of {figures['factors_used']:.1f}",
        " ".join(map(str, which)) or "none",
        percent(figures["accuracy_with_background_factors"]),
        percent(figures["accuracy_without_background_factors"]),
    ]


class BackgroundFactors(Check):
    name = "background_factors"
    needs_strict_protocol = True

    def tasks(self, experiment: Experiment) -> Iterator[Task[FactorShares]]:
        return map(_task, experiment.of_kind(Factors))

    def findings(self, data: DatasetResults) -> Iterator[str]:
        for model, found in data.main(FactorShares).items():
            figures = found.measures
            if figures["background_factors"]:
                yield (
                    f"About {figures['background_factors']:.1f} of the "
                    f"{figures['factors_used']:.0f} factors of {data.title(model)} describe the "
                    "background. Without them its accuracy is "
                    f"{figures['accuracy_without_background_factors']:.1%}, against "
                    f"{figures['accuracy_with_background_factors']:.1%}."
                )

    def section(self, data: DatasetResults) -> Iterator[Block]:
        if not any(scores.measures for scores in data.main(SwapScores).values()):
            return  # there were no backgrounds to swap
        rows = [_row(data.title(model), found) for model, found in data.main(FactorShares).items()]
        header = [
            "Model",
            "Of the background",
            "Which, in the first fold",
            "Accuracy",
            "Without them",
        ]
        if rows:
            yield Heading("Which factors describe the background?")
            yield NamedTable("background-factors", Table(header, rows))
            yield Paragraph(
                "A factor is of the background if, on training plants pasted onto other "
                "backgrounds, it follows the background more than the plant. The classifier is "
                "then fitted again without those."
            )
