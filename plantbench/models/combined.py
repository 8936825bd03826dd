"""The first paper's own next step: the GP-LVM's and the autoencoder's factors side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from plantbench.core.graph import Fold
from plantbench.core.results import DatasetResults
from plantbench.core.settings import Protocol
from plantbench.engine.task import Task, step
from plantbench.models.cae.model import Autoencoder
from plantbench.models.gplvm.model import GPLVM
from plantbench.models.latent.embedding import Embedding, Encoder
from plantbench.models.latent.model import PixelFactors
from plantbench.models.latent.selection import Selector
from plantbench.stats.selection import relevance_cut


class Combination(Embedding):
    kept: list[list[int]]  # of each part's features


def _side_by_side(features: Sequence[np.ndarray], kept: list[list[int]]) -> np.ndarray:
    return np.hstack([each[:, columns] for each, columns in zip(features, kept, strict=True)])


@step
def combine(features: Sequence[np.ndarray], relevances: Sequence[np.ndarray | None]) -> Combination:
    """Each part's features, after its own relevance cut."""
    kept = [
        list(range(each.shape[1])) if relevance is None else relevance_cut(relevance).tolist()
        for each, relevance in zip(features, relevances, strict=True)
    ]
    return Combination(features=_side_by_side(features, kept), relevance=None, kept=kept)


class CombinedEncoder(Encoder):
    parts: Sequence[Encoder]
    kept: list[list[int]]

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        return _side_by_side([part.encode(pixels) for part in self.parts], self.kept)


class Combined(PixelFactors):
    name, title = "combined", "GP-LVM with autoencoder"
    tables = (*GPLVM.tables, *Autoencoder.tables)
    budgets = (*GPLVM.budgets, *Autoencoder.budgets)
    trains_a_network = True

    @cached_property
    def parts(self) -> list[PixelFactors]:
        return [GPLVM(self.graph, GPLVM.name), Autoencoder(self.graph, Autoencoder.name)]

    def pretrained(self) -> list[str]:
        return [network for part in self.parts for network in part.pretrained()]

    def selector(self, rules: Protocol) -> Selector:
        return replace(super().selector(rules), keep_first=None)

    def embedding(self, fold: Fold) -> Task[Combination]:
        parts = [part.embedding(fold).result for part in self.parts]
        task = self.graph.task(combine, fold.path(self.name, "features"))
        return task([part.features for part in parts], [part.relevance for part in parts])

    def encoder(self, fold: Fold) -> Encoder:
        parts = [part.encoder(fold) for part in self.parts]
        return CombinedEncoder(parts, self.embedding(fold).result.kept)

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        yield "The features of the GP-LVM and of the autoencoder were also used together."
        yield from super().methods(data, name)
