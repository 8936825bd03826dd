"""The baseline that sees all but the plant."""

from functools import cached_property

import numpy as np

from plantbench.core.frozen import Frozen, Head
from plantbench.core.shards import Shard
from plantbench.core.view import View
from plantbench.data import backgrounds
from plantbench.engine.task import step
from plantbench.stats.heads import KernelRidge


@step
def surroundings(view: View, shape: tuple[int, int]) -> Shard:
    values = [backgrounds.describe(*view.with_plant(i, shape)) for i in range(len(view))]
    return Shard(index=view.index, values=np.array(values))


class KernelRidgeHead(Head):
    kind = KernelRidge


class Background(Frozen):
    name, title = "background", "Background alone"
    is_baseline = True

    def head(self) -> Head:
        return KernelRidgeHead()

    @cached_property
    def features(self) -> list[Shard]:
        graph, shards = self.graph, []
        for number, view in enumerate(graph.shard_views):
            path = f"models/{self.name}/features/{number}"
            task = graph.task(surroundings, path, graph.shard_sizes[number] * 0.008)
            shards.append(task(view, graph.working_shape).result)
        return shards
