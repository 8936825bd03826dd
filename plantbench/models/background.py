"""The baseline that sees all but the plant."""

import numpy as np

from plantbench.core.frozen import Frozen, Head
from plantbench.core.graph import Graph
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


def backgrounds_in(graph: Graph, home: str, known: Graph, split: Split | None) -> list[Shard]:
    """Less what those of a `known` data set share: of all its images, or of its training side."""
    common = known.task(common_background, f"{home}/common", 2)
    state, shards = common(known.view, known.plants, split).result.state, []
    for number, view in enumerate(graph.shard_views):
        task = graph.task(surroundings, f"{home}/features/{number}", len(view.index) * 0.008)
        shards.append(task(view, graph.plants, state).result)
    return shards


class KernelRidgeHead(Head):
    kind = KernelRidge


class Background(Frozen):
    name, title = "background", "Background alone"
    is_baseline = True

    def head(self) -> Head:
        return KernelRidgeHead()

    def features_in(self, graph: Graph) -> list[Shard]:
        return backgrounds_in(graph, f"models/{self.name}", self.graph, self.graph.own_split)
