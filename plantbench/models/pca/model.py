"""The model `pca`."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from pydantic import PositiveInt

from plantbench.core.graph import Fold
from plantbench.core.results import DatasetResults
from plantbench.core.settings import SettingsTable
from plantbench.core.split import Split
from plantbench.engine.task import Task, step
from plantbench.models.latent.embedding import Embedding, Encoder, embedded
from plantbench.models.latent.model import PixelFactors


class PCASettings(SettingsTable):
    key = "pca"

    components: PositiveInt = 150


@step
def pca(pixels: np.ndarray, components: int, split: Split) -> Embedding:
    from plantbench.models.pca.algorithm import PixelPCA

    train = split.train
    fitted = PixelPCA(pixels[train], components)
    features = embedded(pixels, train, fitted.embedding, fitted.transform)
    return Embedding(features=features, relevance=fitted.relevance)


class PCAEncoder(Encoder):
    """It is quicker to fit again than to store."""

    pixels: np.ndarray
    train: np.ndarray
    components: int

    @cached_property
    def _transform(self) -> Callable[[np.ndarray], np.ndarray]:
        from plantbench.models.pca.algorithm import PixelPCA

        return PixelPCA(self.pixels[self.train], self.components).transform

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        return self._transform(pixels)


class PCA(PixelFactors):
    name, title = "pca", "PCA"
    tables = (*PixelFactors.tables, PCASettings)

    @property
    def components(self) -> int:
        return self.job.table(PCASettings).components

    def embedding(self, fold: Fold) -> Task[Embedding]:
        on_all = fold.rules.extract_on_all
        path = f"models/{self.name}" if on_all else fold.path(self.name, "features")
        task = self.graph.task(pca, path, 1)
        return task(
            self.graph.pixels.pixels,
            self.components,
            self.graph.everything.split if on_all else fold.split,
        )

    def encoder(self, fold: Fold) -> Encoder:
        return PCAEncoder(self.graph.pixels.pixels, fold.split.train, self.components)

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        components = data.job.table(PCASettings).components
        yield f"Up to {components} principal components served as linear features."
        yield from super().methods(data, name)
