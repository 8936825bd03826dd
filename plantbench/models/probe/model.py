"""The model `probe`."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar, Literal

from plantbench.backends.weights import Weights
from plantbench.core.appearance import PATCH, Dinov2Factory
from plantbench.core.frozen import Extractor, FactoryExtractor, Frozen, extracted
from plantbench.core.graph import Graph
from plantbench.core.results import DatasetResults
from plantbench.core.settings import SettingsTable, Side
from plantbench.core.shards import Shard
from plantbench.core.words import Citation
from plantbench.errors import InputError

OQUAB = Citation(
    "Oquab et al. 2024",
    "Oquab M, et al. (2024). DINOv2: learning robust visual features without supervision. "
    "Transactions on Machine Learning Research.",
)


class ProbeSettings(SettingsTable):
    key = "probe"

    backbone: Literal["dinov2-small", "dinov2-base"] = "dinov2-base"
    size: Side = 224


class Probe(Frozen):
    name, title = "probe", "DINOv2 probe"
    tables: ClassVar[Sequence[type[SettingsTable]]] = (ProbeSettings,)
    budgets = ("probe.backbone", "probe.size")
    citations = (OQUAB,)
    map_cost = 8  # occlusion runs the backbone 26 times

    def pretrained(self) -> list[str]:
        return [self.job.table(ProbeSettings).backbone]

    def extractor(self) -> Extractor:
        return FactoryExtractor(self._factory)

    @cached_property
    def _factory(self) -> Dinov2Factory:
        settings, source = self.job.table(ProbeSettings), self.job.networks.weights
        if source == "random":
            raise InputError(
                f'{self.name} is nothing without its weights, but networks.weights is "random".'
            )
        shape = self.graph.shape(settings.size, PATCH)
        return Dinov2Factory(shape, Weights.of(settings.backbone, source))

    def features_in(self, graph: Graph) -> list[Shard]:
        is_base = self.job.table(ProbeSettings).backbone == "dinov2-base"
        return extracted(graph, f"models/{Probe.name}", self.extractor(), 6e-6 if is_base else 2e-6)

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        settings = data.job.table(ProbeSettings)
        yield (
            f"Features of a frozen {settings.backbone} ({OQUAB}) at about {settings.size}² pixels "
            "were classified by linear discriminant analysis, its shrinkage chosen in inner folds."
        )
