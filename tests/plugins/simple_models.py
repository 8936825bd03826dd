"""A plugin with models that load no TensorFlow, which would take half of a test's time."""

import numpy as np

from plantbench.core.appearance import ColourExtractor
from plantbench.core.frozen import Frozen
from plantbench.models.contour.model import NearestHead


class Extremes(ColourExtractor):
    def features(self, images):
        return np.hstack([images.min((1, 2)), images.mean((1, 2)), images.std((1, 2))]) / 255


class Colours(Frozen):
    name = title = "colours"

    def extractor(self):
        return Extremes((64, 64))


class MiddleAndCorner(ColourExtractor):
    def features(self, images):
        return np.hstack([images[:, 12:20, 12:20].mean((1, 2)), images[:, :4, :4].mean((1, 2))])


class Places(Frozen):
    name = title = "places"

    def extractor(self):
        return MiddleAndCorner((32, 32))


class Remembers(Frozen):
    """It names the training image of the nearest colours."""

    name = title = "remembers"

    def extractor(self):
        return ColourExtractor((32, 32))

    def head(self):
        return NearestHead()
