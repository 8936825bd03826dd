"""A job's models on one data set."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from plantbench.core.evaluation import Comparison, comparison
from plantbench.core.graph import Graph
from plantbench.core.model import Model
from plantbench.core.transfer import Transfer
from plantbench.engine.result import Result
from plantbench.engine.task import Task


class Experiment:
    def __init__(
        self, graph: Graph, kinds: Mapping[str, type[Model]], transfers: Sequence[Transfer] = ()
    ) -> None:
        self.graph, self.job, self.kinds, self.transfers = graph, graph.job, kinds, transfers
        self.models = {name: kind(graph, name) for name, kind in kinds.items()}

    @property
    def classifiers(self) -> list[Model]:
        """The models that can label any image, which are all but the baselines."""
        return [model for model in self.models.values() if not model.is_baseline]

    def of_kind[M: Model](self, kind: type[M]) -> list[M]:
        return [model for model in self.models.values() if isinstance(model, kind)]

    def tasks(self) -> Iterator[Task[Result]]:
        """What every study publishes: the labels, each model's scores, and a test of each pair."""
        yield self.graph.labels
        for transfer in self.transfers:
            yield transfer.target
            yield from map(transfer.evaluation, self.models.values())
        for protocol, rules in self.graph.protocols.items():
            for model in self.models.values():
                yield model.evaluation(protocol)
            for a, b in combinations(self.models.values(), 2):
                place = f"{Comparison.place}/{b.name}"
                yield a.finding(comparison, protocol=protocol, place=place)(
                    self.graph.truth,
                    a.evaluation(protocol).result,
                    b.evaluation(protocol).result,
                    rules.is_balanced,
                    rules.language if rules.ungrouped_folds else None,
                )
