"""How the images look, whatever the model: for finding look-alikes and strangers."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from plantbench.backends.factories import Factory
from plantbench.backends.weights import Weights
from plantbench.core.frozen import Extractor, FactoryExtractor, extracted
from plantbench.core.graph import Graph
from plantbench.core.predictor import in_batches
from plantbench.core.shards import Shard, Shards, gathered
from plantbench.data.preprocess import framed
from plantbench.engine.result import Arrays, Result
from plantbench.engine.task import step
from plantbench.plumbing.record import Record
from plantbench.stats.likeness import Familiar

SIZE, PATCH = 126, 14  # DINOv2's


class Dinov2Factory(Factory):
    weights: Weights

    def build(self, *n_classes: int) -> Callable:
        from plantbench.backends.keras.dinov2 import features

        return features((*self.shape, 3), self.weights.network, self.weights.source)


class ColourExtractor(Extractor):
    size: tuple[int, int]

    @property
    def shape(self) -> tuple[int, int]:
        return self.size

    def features(self, images: np.ndarray) -> np.ndarray:
        from plantbench.data.copies.candidates import colours

        return np.array([colours(image) for image in images])


def extractors(graph: Graph) -> dict[str, Extractor]:
    shape = graph.shape(SIZE, PATCH)
    found: dict[str, Extractor] = {"colours": ColourExtractor(shape)}
    if weights := graph.backbone:
        found["backbone"] = FactoryExtractor(Dinov2Factory(shape, weights))
    return found


def looks(graph: Graph, kind: str) -> list[Shard]:
    pixel_seconds = 2e-6 if kind == "backbone" else 2e-8
    return extracted(graph, f"appearance/{kind}", extractors(graph)[kind], pixel_seconds)


class KnownLooks(Result):
    state: Arrays


@step
def known_looks(features: Shards, group: np.ndarray, has_groups: bool) -> KnownLooks:
    x = gathered(features, np.ones(len(group), dtype=bool))
    return KnownLooks(state=Familiar.fit(x, group, has_groups)._asdict())


class Strangers(Record):
    """It tells which images are unlike all of a data set's. It is stored with a refitted model."""

    extractors: Sequence[Extractor]  # of one shape
    states: Sequence[Arrays]
    pad: bool

    def among(self, images: Iterable[np.ndarray]) -> np.ndarray:
        shape, found = self.extractors[0].shape, []
        for batch in in_batches(framed(image, shape, self.pad) for image in images):
            pairs = zip(self.extractors, self.states, strict=True)
            by_kind = [Familiar(**state).is_strange(own.features(batch)) for own, state in pairs]
            found.append(np.any(by_kind, axis=0))
        return np.concatenate(found)


def strangers_to(graph: Graph) -> Strangers:
    states = []
    for kind in extractors(graph):
        task = graph.task(known_looks, f"appearance/{kind}/known", 1)
        known = task(looks(graph, kind), graph.truth.group, graph.dataset.has_groups)
        states.append(known.result.state)
    return Strangers(list(extractors(graph).values()), states, graph.job.images.pad)
