"""The output of VGG16's frozen blocks, which all folds share, and the autoencoder too."""

from functools import cached_property
from typing import Annotated

import numpy as np

from plantbench.backends.weights import Weights
from plantbench.core.model import Model
from plantbench.data.augment import augment
from plantbench.data.preprocess import network_input
from plantbench.engine.result import Result
from plantbench.engine.task import gpu_step
from plantbench.models.vgg16_paper.algorithm.backbone import Backbone

TRUNK_SECONDS, BLOCK5_SECONDS = 0.02, 0.008  # roughly, on one core for one image at 64 px


class TrunkOutput(Result):
    encoded: Annotated[np.ndarray, "image row column channel"]


@gpu_step
def trunk(pixels: np.ndarray, backbone: Backbone, augmentation_seed: int | None) -> TrunkOutput:
    from plantbench.models.vgg16_paper.algorithm.blocks import trunk_output

    images = network_input(pixels, backbone.size)
    if augmentation_seed is not None:
        images = augment(images, augmentation_seed)
    return TrunkOutput(encoded=trunk_output(backbone, images))


class OnTrunk(Model):
    uses_pixels = trains_a_network = True

    def pretrained(self) -> list[str]:
        return ["vgg16"]

    @cached_property
    def backbone(self) -> Backbone:
        networks = self.job.networks
        return Backbone(Weights.of("vgg16", networks.weights), networks.width, networks.size)

    def seconds(self, for_each_image: float) -> float:
        return 1 + self.graph.n_images * for_each_image * (self.job.networks.size / 64) ** 2

    @property
    def trunk_seconds(self) -> float:
        return self.seconds(TRUNK_SECONDS * self.job.networks.width**2)

    def trunk_output(self, epoch: int | None = None) -> TrunkOutput:
        """For the images as they are, or as they are augmented in this epoch."""
        path = "trunk/plain" if epoch is None else f"trunk/augmented{epoch}"
        seed = None if epoch is None else self.graph.seed("view", epoch)
        task = self.graph.task(trunk, path, self.trunk_seconds)
        return task(self.graph.pixels.pixels, self.backbone, seed).result
