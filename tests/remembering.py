"""A plugin whose model names the training image of the nearest colours."""

from plantbench.core.appearance import ColourExtractor
from plantbench.core.frozen import Frozen
from plantbench.models.contour.model import NearestHead


class Remembers(Frozen):
    name = title = "remembers"

    def extractor(self):
        return ColourExtractor((32, 32))

    def head(self):
        return NearestHead()
