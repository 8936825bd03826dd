"""What networks of RGB images share, whichever backend explains them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from plantbench.core.predictor import OCCLUSION, Attributable, stretched
from plantbench.core.settings import MethodOptions
from plantbench.data.preprocess import content_of, framed
from plantbench.errors import InputError
from plantbench.explain.scores import saliency


class NetworkPredictor(Attributable):
    method: str  # of its `maps`, if it can follow that

    @property
    def shape(self) -> tuple[int, int]:
        raise NotImplementedError

    @property
    def methods(self) -> MethodOptions:
        """For its `maps`: the first that works. The last resort is occlusion."""
        return {self.method: {}}

    def prepare(self, rgb: np.ndarray) -> np.ndarray:
        return framed(rgb, self.shape, self.pad)

    @cached_property
    def map_method(self) -> str:
        grey = np.full((1, *self.shape, 3), 128, np.uint8)
        for method, options in self.methods.items():
            with suppress(InputError):  # it has a layer that the method has no rule for
                self.signed_maps(grey, np.zeros(1, int), method, options)
                return method
        return OCCLUSION

    def laid_over(self, heat: np.ndarray, image: np.ndarray) -> np.ndarray:
        """A prepared image's map, as it lies over the whole image."""
        return stretched(heat[content_of(image.shape, self.shape, self.pad)])

    def maps(self, images: Sequence[np.ndarray], targets: np.ndarray) -> np.ndarray:
        if (method := self.map_method) == OCCLUSION:
            return super().maps(images, targets)
        inputs = np.array([self.prepare(image) for image in images])
        heats = saliency(self.signed_maps(inputs, targets, method, self.methods[method]), method)
        return np.array(list(map(self.laid_over, heats, images)))
