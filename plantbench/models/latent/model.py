"""Factors learned without labels, then the first paper's selection and a classifier."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from plantbench.core.blocks import Plot
from plantbench.core.evaluation import Evaluation
from plantbench.core.graph import Fold
from plantbench.core.model import Model
from plantbench.core.predictor import Fit, HasFeatures
from plantbench.core.results import DatasetResults
from plantbench.core.settings import Protocol, SettingsTable
from plantbench.core.split import Split
from plantbench.core.words import Citation
from plantbench.engine.task import Task
from plantbench.errors import InputError
from plantbench.models.latent.classifier import (
    Choices,
    SVMPredictor,
    SVMSettings,
    Tuning,
    choices_in,
    svm,
)
from plantbench.models.latent.embedding import (
    Candidate,
    Embedding,
    Encoder,
    Search,
    Size,
    Survey,
    pick,
)
from plantbench.models.latent.published import recognise
from plantbench.models.latent.selection import SelectionSettings, Selector

SCHOELKOPF = Citation(
    "Schölkopf et al. 2000",
    "Schölkopf B, et al. (2000). New support vector algorithms. "
    "Neural Computation 12(5):1207-1245.",
)


def choices_of(data: DatasetResults, model: str) -> list[Choices]:
    """In each fold of the main protocol."""
    scores = data.of(Evaluation, data.protocols[0]).get(model)
    return [choices_in(fold) for repeat in scores.fitted for fold in repeat] if scores else []


class Factors(Model):
    tables: ClassVar[Sequence[type[SettingsTable]]] = (SelectionSettings,)
    learns_factors = True

    def embedding(self, fold: Fold) -> Task[Embedding]:
        raise NotImplementedError

    def classify(self, path: str, fold: Fold, features: np.ndarray) -> Task[Fit]:
        """By these features, which need not be the embedding's own."""
        raise NotImplementedError

    def predictor(self, fold: Fold) -> HasFeatures:
        raise NotImplementedError

    def fit(self, fold: Fold) -> Task[Fit]:
        return self.classify(fold.path(self.name), fold, self.embedding(fold).result.features)

    @cached_property
    def published_cut(self) -> int | None:
        """How many factors the paper kept, if these are its images."""
        published = recognise(self.graph.dataset)
        return published.relevance_cut if published else None

    def selector(self, rules: Protocol) -> Selector:
        keep_first = self.published_cut if rules.published_choices else None
        return Selector(keep_first, self.job.table(SelectionSettings).alpha, rules.language)

    @classmethod
    def caveats(cls, data: DatasetResults, name: str) -> Iterator[str]:
        folds = choices_of(data, name)
        solved = [each for each in folds if "selected" in each]
        if len(solved) < len(folds):
            yield (
                f"In {len(folds) - len(solved)} of {len(folds)} folds, the {data.title(name)} "
                "features were too alike for the SVM to have a solution, and the commonest class "
                "was named."
            )
        if weak := sum(each["none_passed"] for each in solved):
            yield (
                f"In {weak} of {len(solved)} folds, no {data.title(name)} feature was related to "
                "the label, and the strongest one was used alone."
            )


class PixelFactors(Factors):
    """Of the first paper's small images, and classified by its SVM."""

    tables: ClassVar[Sequence[type[SettingsTable]]] = (*Factors.tables, SVMSettings)
    budgets: ClassVar[Sequence[str]] = ("svm.random_trials", "svm.guided_trials")
    citations: ClassVar[Sequence[Citation]] = (SCHOELKOPF,)
    uses_pixels = True

    def encoder(self, fold: Fold) -> Encoder:
        raise NotImplementedError

    def classify(self, path: str, fold: Fold, features: np.ndarray) -> Task[Fit]:
        settings, rules = self.job.table(SVMSettings), fold.rules
        return self.graph.task(svm, path, 1.5 * (self.graph.n_images / 700) ** 2)(
            features,
            self.embedding(fold).result.relevance,
            self.graph.truth,
            fold.split,
            self.selector(rules),
            rules.select_on_all,
            Tuning(
                trials=(settings.random_trials, settings.guided_trials),
                inner_folds=None if rules.tune_on_test else settings.inner_folds,
                as_published=rules.published_choices,
            ),
            seed=self.graph.seed("svm", *fold.coordinates),
        )

    def has_predictor(self, fold: Fold) -> bool:
        return not fold.rules.extract_on_all

    def predictor(self, fold: Fold) -> SVMPredictor:
        if not self.has_predictor(fold):
            raise InputError(f"Under extract_on_all, {self.name} can't label other images.")
        return SVMPredictor(
            side=self.graph.pixels.side,
            colour=self.job.images.colour,
            encoder=self.encoder(fold),
            known=self.embedding(fold).result.features,
            label=self.graph.truth.label,
            train=fold.split.train,
            choices=self.fit(fold).result.fitted,
            seed=self.graph.seed("svm", *fold.coordinates),
        )

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        colour, tuning = data.job.images.colour.replace("_", "-"), data.job.table(SVMSettings)
        yield (
            f"Latent features of the {colour} images were selected by Spearman's test "
            f"(p < {data.job.table(SelectionSettings).alpha}) and classified by a ν-SVM "
            f"({SCHOELKOPF}), tuned in {tuning.random_trials + tuning.guided_trials} trials."
        )


class SearchedFactors(PixelFactors):
    """Its size is chosen without labels, on all images but an own split's test images."""

    def candidate(self, path: str, size: Size, split: Split, seed: int) -> Task[Candidate]:
        raise NotImplementedError

    @cached_property
    def searches(self) -> list[Task[Search]]:
        """The last holds the chosen model."""
        raise NotImplementedError

    @property
    def survey(self) -> Survey:
        split = self.graph.all_but_own_test.split
        return Survey(split.train, split.test)

    def search(
        self, varied: str, grid: list[int], fixed: Size, rule: str | float, runs: int = 1
    ) -> Task[Search]:
        home, candidates = search_path(self.name, varied), []
        for value in grid:
            for run in range(runs):
                path = f"{home}/{value}/run{run}" if runs > 1 else f"{home}/{value}"
                seed = self.graph.seed(self.name, "search", run)
                candidates.append(
                    self.candidate(path, {**fixed, varied: value}, self.survey, seed).result
                )
        return self.graph.task(pick, home)(candidates, varied, rule)

    @property
    def chosen_size(self) -> Size:
        return self.searches[-1].result.size

    def embedding(self, fold: Fold) -> Task[Embedding]:
        if fold.rules.extract_on_all:
            if not self.graph.has_own_split:
                return self.searches[-1]
            fold = self.graph.everything
        path = fold.path(self.name, "features")
        return self.candidate(path, self.chosen_size, fold.split, self.seed(fold))

    @classmethod
    def surveyed(cls, data: DatasetResults) -> str:
        return "the training images" if data.about["own_split"] else "all images"

    @classmethod
    def size_plots(cls, data: DatasetResults) -> Iterator[Plot]:
        """How its size was chosen, if it ran."""
        raise NotImplementedError


def search_path(model: str, varied: str) -> str:
    return f"models/{model}/{varied}"
