"""The model `gplvm`."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from plantbench.core.blocks import Plot
from plantbench.core.graph import Fold
from plantbench.core.results import DatasetResults
from plantbench.core.settings import Grid, SettingsTable, Share
from plantbench.core.split import Split
from plantbench.core.words import Citation
from plantbench.engine.result import Arrays, Result
from plantbench.engine.task import Task, gpu_step, step
from plantbench.explain.latent import variance_maps
from plantbench.models.latent.embedding import (
    Candidate,
    Encoder,
    Search,
    Size,
    Survey,
    embedded,
)
from plantbench.models.latent.model import SearchedFactors, search_path
from plantbench.plumbing.checkpoint import NO_CHECKPOINT, Checkpoint

INDUCING, DIMENSIONS = "n_inducing", "n_components"
TITSIAS = Citation(
    "Titsias and Lawrence 2010",
    "Titsias M, Lawrence ND (2010). Bayesian Gaussian process latent variable model. AISTATS.",
)


class GPLVMSettings(SettingsTable):
    key = "gplvm"

    fitter: Literal["fast", "gpy"] = "fast"
    pca_share: Share = 0.75
    inducing: Grid = Field(default_factory=lambda: [50, 75, 100, 125, 150])
    inducing_share: Share = 0.95
    dimensions: Grid = Field(default_factory=lambda: [10, 25, 50, 75, 100, 150])
    max_iter: PositiveInt = 10_000


class Guess(Result):
    n_components: int


class GPLVMCandidate(Candidate):
    state: Arrays


@step
def pca_guess(pixels: np.ndarray, seen: np.ndarray, share: float) -> Guess:
    from plantbench.models.gplvm.algorithm.images import dimensions_by_pca

    return Guess(n_components=dimensions_by_pca(pixels[seen], share))


@gpu_step
def gplvm(
    pixels: np.ndarray,
    size: Size,
    split: Split,
    fitter: Literal["fast", "gpy"],
    max_iter: int,
    seed: int,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> GPLVMCandidate:
    from plantbench.models.gplvm.algorithm.estimator import BayesianGPLVM
    from plantbench.models.gplvm.algorithm.images import PixelGPLVM

    train = split.train
    model = BayesianGPLVM(
        n_components=size[DIMENSIONS],
        n_inducing=size[INDUCING],
        fitter=fitter,
        max_iter=max_iter,
        random_state=seed,
    )
    fitted = PixelGPLVM(pixels[train], partial(model.fit, checkpoint=checkpoint))
    is_mapped = isinstance(split, Survey)
    return GPLVMCandidate(
        features=embedded(pixels, train, fitted.embedding, fitted.transform),
        relevance=model.relevance_,
        size=size,
        score=model.bound_,
        maps=variance_maps(fitted.embedding, fitted.decoded_variance) if is_mapped else None,
        state=model.parameters_._asdict(),
    )


class GPLVMEncoder(Encoder):
    pixels: np.ndarray
    train: np.ndarray
    state: Arrays

    @cached_property
    def _transform(self) -> Callable[[np.ndarray], np.ndarray]:
        from plantbench.models.gplvm.algorithm.bound import Parameters
        from plantbench.models.gplvm.algorithm.estimator import BayesianGPLVM
        from plantbench.models.gplvm.algorithm.images import PixelGPLVM

        adopt = partial(BayesianGPLVM.from_parameters, Parameters(**self.state))
        return PixelGPLVM(self.pixels[self.train], adopt).transform

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        return self._transform(pixels)


class GPLVM(SearchedFactors):
    name, title = "gplvm", "GP-LVM"
    tables = (*SearchedFactors.tables, GPLVMSettings)
    budgets = (*SearchedFactors.budgets, "gplvm.inducing", "gplvm.dimensions", "gplvm.max_iter")
    citations = (*SearchedFactors.citations, TITSIAS)

    def candidate(self, path: str, size: Size, split: Split, seed: int) -> Task[GPLVMCandidate]:
        settings = self.job.table(GPLVMSettings)
        seconds = 1 + self.graph.n_images * max(settings.inducing) ** 2 * 4e-7
        task = self.graph.task(gplvm, path, seconds if settings.fitter == "fast" else 100 * seconds)
        return task(self.graph.pixels.pixels, size, split, settings.fitter, settings.max_iter, seed)

    @cached_property
    def searches(self) -> list[Task[Search]]:
        settings = self.job.table(GPLVMSettings)
        guess = self.graph.task(pca_guess, f"models/{self.name}/guess", 1)
        guessed = {
            DIMENSIONS: guess(
                self.graph.pixels.pixels, self.survey.train, settings.pca_share
            ).result.n_components
        }
        points = self.search(INDUCING, settings.inducing, guessed, settings.inducing_share)
        chosen = {INDUCING: points.result.size[INDUCING]}
        return [points, self.search(DIMENSIONS, settings.dimensions, chosen, "highest")]

    def encoder(self, fold: Fold) -> Encoder:
        path = fold.path(self.name, "features")
        fit = self.candidate(path, self.chosen_size, fold.split, self.seed(fold))
        return GPLVMEncoder(self.graph.pixels.pixels, fold.split.train, fit.result.state)

    @classmethod
    def size_plots(cls, data: DatasetResults) -> Iterator[Plot]:
        from plantbench.models.gplvm.figures import size_and_cut

        points = data.one(Search, search_path(cls.name, INDUCING))
        dimensions = data.one(Search, search_path(cls.name, DIMENSIONS))
        if points and dimensions and (figure := size_and_cut(data, cls.name, points, dimensions)):
            yield Plot(
                "relevance",
                figure,
                "Size and relevance cut of the latent variable model",
                "The bound on the marginal likelihood picks the number of auxiliary points, then "
                "of dimensions. Dimensions of low relevance (inverse length scale) are cut before "
                "they are tested against the label.",
                number=3,
            )

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        settings = data.job.table(GPLVMSettings)
        yield (
            f"A Bayesian GP-LVM ({TITSIAS}) was fitted to the standardised pixels, its size chosen "
            f"by the bound on {cls.surveyed(data)}, "
            "without labels, among "
            f"{', '.join(map(str, settings.dimensions))} dimensions and "
            f"{', '.join(map(str, settings.inducing))} inducing points."
        )
        yield from super().methods(data, name)
