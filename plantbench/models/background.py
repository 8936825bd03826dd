"""The baseline that sees all but the plant."""

from functools import cached_property

import numpy as np

from plantbench.core.frozen import Frozen, Head
from plantbench.core.plants import Plants
from plantbench.core.shards import Shard
from plantbench.core.split import Split
from plantbench.core.view import View
from plantbench.data import backgrounds
from plantbench.engine.result import Arrays, Result
from plantbench.engine.task import step
from plantbench.stats.heads import KernelRidge

SAMPLED = 64  # images, for the pattern that all backgrounds share


class CommonBackground(Result):
    state: Arrays


@step
def common_background(view: View, plants: Plants, own: Split | None) -> CommonBackground:
    known = np.flatnonzero(plants.are_known(view.index) & (own.train if own else True))
    some = np.sort(np.random.default_rng(0).permutation(known)[:SAMPLED])
    seen = [backgrounds.seen(*plants.photo(view, i)) for i in some]
    return CommonBackground(state=backgrounds.Common.of(np.array(seen))._asdict())


@step
def surroundings(view: View, plants: Plants, state: Arrays) -> Shard:
    """All zero for an image with no background to see."""
    common, values = backgrounds.Common(**state), []
    for i, is_known in enumerate(plants.are_known(view.index)):
        seen = backgrounds.seen(*plants.photo(view, i)) if is_known else np.array(np.nan)
        rng = np.random.default_rng(view.row(i))
        values.append(backgrounds.describe(common.removed_from(seen), rng))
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
        common = graph.task(common_background, f"models/{self.name}/common", 2)
        state = common(graph.view, graph.plants, graph.own_split).result.state
        for number, view in enumerate(graph.shard_views):
            path = f"models/{self.name}/features/{number}"
            task = graph.task(surroundings, path, graph.shard_sizes[number] * 0.008)
            shards.append(task(view, graph.plants, state).result)
        return shards
