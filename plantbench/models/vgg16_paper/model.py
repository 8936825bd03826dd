"""The model `vgg16_paper`, which the study `factors` calls `vgg16`."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from plantbench.core.graph import Fold
from plantbench.core.network import Feed, NetworkFit, Schedule, Trainable, network
from plantbench.core.pixels import small_image
from plantbench.core.predictor import Predictions, Predictor, stretched
from plantbench.core.results import DatasetResults
from plantbench.core.settings import NetworkSettings, SettingsTable
from plantbench.core.words import Citation
from plantbench.data.batches import Pool, shuffled
from plantbench.data.preprocess import network_input
from plantbench.engine.task import Task
from plantbench.models.vgg16_paper.algorithm.backbone import Backbone
from plantbench.models.vgg16_paper.trunk import BLOCK5_SECONDS, OnTrunk, TrunkOutput

if TYPE_CHECKING:
    import keras

    from plantbench.backends.keras.training import Trained

SIMONYAN = Citation(
    "Simonyan and Zisserman 2015",
    "Simonyan K, Zisserman A (2015). Very deep convolutional networks for large-scale image "
    "recognition. ICLR.",
)
BACH = Citation(
    "Bach et al. 2015",
    "Bach S, et al. (2015). On pixel-wise explanations for non-linear classifier decisions by "
    "layer-wise relevance propagation. PLoS ONE 10(7):e0130140.",
)


class VGG16Settings(SettingsTable):
    key = "vgg16"

    epochs: PositiveInt = 50
    plain_epochs: NonNegativeInt = 0
    learning_rate: PositiveFloat = 1e-4


class Block5AndHead(Trainable):
    backbone: Backbone

    def build(self) -> "keras.Model":
        from plantbench.models.vgg16_paper.algorithm.head import build

        return build(self.backbone, self.n_classes, self.learning_rate)


class AugmentedFeed(Feed):
    plain: TrunkOutput
    epochs: Sequence[TrunkOutput]
    batch_size: int

    def training(self, rows: np.ndarray, label: np.ndarray, seed: int, epoch: int) -> list[Pool]:
        inputs = self.epochs[epoch].encoded[rows]
        return shuffled(inputs, label[rows], self.batch_size, seed, epoch)

    def through(self, function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        return function(self.plain.encoded[rows])


class PaperVGG16Predictor(Predictor):
    side: int
    colour: str
    trainable: Block5AndHead
    fit: NetworkFit

    @cached_property
    def _head(self) -> "Trained":
        return self.trainable.with_weights(self.fit.weights)

    def prepare(self, rgb: np.ndarray) -> np.ndarray:
        return small_image(rgb, self.side, self.colour)

    def decide(self, inputs: np.ndarray) -> Predictions:
        from plantbench.models.vgg16_paper.algorithm.blocks import trunk_output

        backbone = self.trainable.backbone
        encoded = trunk_output(backbone, network_input(inputs, backbone.size))
        return self.fit.decide(self._head.apply(encoded))

    def n_weights(self) -> int:
        from plantbench.models.vgg16_paper.algorithm.blocks import trunk

        return trunk(self.trainable.backbone).count_params() + self.fit.weights.size

    def relevance(self, inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The paper's maps, for prepared images."""
        from plantbench.models.vgg16_paper.algorithm.relevance import relevance

        backbone = self.trainable.backbone
        with self._head.model() as head:
            return relevance(backbone, head, network_input(inputs, backbone.size), targets)

    def maps(self, images: Sequence[np.ndarray], targets: np.ndarray) -> np.ndarray:
        signed = self.relevance(np.array([self.prepare(image) for image in images]), targets)
        return np.array([stretched(np.maximum(each, 0)) for each in signed])


class PaperVGG16(OnTrunk):
    name, title = "vgg16_paper", "VGG16 of the first paper"
    tables = (VGG16Settings, NetworkSettings)
    budgets = (
        "vgg16.epochs",
        "vgg16.plain_epochs",
        "vgg16.learning_rate",
        "networks.width",
        "networks.weights",
    )
    citations = (SIMONYAN, BACH)

    @cached_property
    def trainable(self) -> Block5AndHead:
        rate = self.job.table(VGG16Settings).learning_rate
        return Block5AndHead(len(self.graph.classes), rate, self.backbone)

    @cached_property
    def feed(self) -> AugmentedFeed:
        settings, plain = self.job.table(VGG16Settings), self.trunk_output()
        epochs = [
            self.trunk_output(epoch) if epoch < settings.epochs - settings.plain_epochs else plain
            for epoch in range(settings.epochs)
        ]
        return AugmentedFeed(plain, epochs, self.job.networks.batch_size)

    def fit(self, fold: Fold) -> Task[NetworkFit]:
        epochs = self.job.table(VGG16Settings).epochs
        seconds = self.seconds(epochs * (BLOCK5_SECONDS * self.job.networks.width**2 + 5e-4))
        return self.graph.task(network, fold.path(self.name), seconds)(
            self.trainable,
            self.feed,
            Schedule(epochs, balanced=fold.rules.is_balanced),
            self.graph.truth,
            fold.split,
            self.seed(fold),
        )

    def predictor(self, fold: Fold) -> PaperVGG16Predictor:
        side, colour = self.graph.pixels.side, self.job.images.colour
        return PaperVGG16Predictor(side, colour, self.trainable, self.fit(fold).result)

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        settings, networks = data.job.table(VGG16Settings), data.job.networks
        start = "ImageNet weights" if data.run["pretrained"][name] else "random weights"
        if networks.width < 1:
            start += f", {networks.width:g} of its width"
        yield (
            f"The last block and the head of VGG16 ({SIMONYAN}; {start}) were trained on "
            f"{networks.size} px images for {settings.epochs} epochs with RMSprop (learning rate "
            f"{settings.learning_rate}), and explained by layer-wise relevance propagation "
            f"({BACH})."
        )
