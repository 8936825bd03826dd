"""The model `contour`."""

from collections.abc import Iterator

import numpy as np

from plantbench.core.frozen import Extractor, Frozen, Head
from plantbench.core.results import DatasetResults
from plantbench.core.words import Citation
from plantbench.data.masks import segment
from plantbench.stats.heads import Nearest

SIZE = 256
HU = Citation(
    "Hu et al. 2012",
    "Hu R, et al. (2012). Multiscale distance matrix for fast plant leaf recognition. "
    "IEEE Transactions on Image Processing 21(11):4667-4672.",
)


class OutlineExtractor(Extractor):
    image_shape: tuple[int, int]

    @property
    def shape(self) -> tuple[int, int]:
        return self.image_shape

    def features(self, images: np.ndarray) -> np.ndarray:
        from plantbench.models.contour.algorithm import distance_matrix, outline

        rows = [distance_matrix(outline(segment(image))).ravel() for image in images]
        return np.array(rows, dtype=np.float32)


class NearestHead(Head):
    kind = Nearest


class Contour(Frozen):
    name, title = "contour", "Contour (MDM)"
    citations = (HU,)

    def extractor(self) -> Extractor:
        return OutlineExtractor(self.graph.shape(SIZE, multiple=1))

    def head(self) -> Head:
        return NearestHead()

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        yield (
            f"Outlines were described by the multiscale distance matrix ({HU}) and classified by "
            "the nearest neighbour."
        )
