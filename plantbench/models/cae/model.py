"""The model `cae`."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from plantbench.core.blocks import Plot
from plantbench.core.graph import Fold
from plantbench.core.results import DatasetResults
from plantbench.core.settings import Grid, NetworkSettings, SettingsTable, Width
from plantbench.core.split import Split
from plantbench.data.batches import shuffled
from plantbench.data.preprocess import network_input
from plantbench.engine.task import Task, gpu_step
from plantbench.explain.latent import variance_maps
from plantbench.models.latent.embedding import (
    Candidate,
    Encoder,
    Search,
    Size,
    Survey,
    embedded,
)
from plantbench.models.latent.model import SearchedFactors, search_path
from plantbench.models.vgg16_paper.algorithm.backbone import Backbone
from plantbench.models.vgg16_paper.trunk import BLOCK5_SECONDS, OnTrunk
from plantbench.plumbing.checkpoint import NO_CHECKPOINT, Checkpoint

CODE_SIZE = "code_size"
DECODER_SECONDS = 0.07  # for one image at full size
DECODED_SAMPLES = 64  # for each variance map
SCORED_EPOCHS = 50


class AutoencoderSettings(SettingsTable):
    key = "cae"

    code_sizes: Grid = Field(default_factory=lambda: [10, 20, 50, 75, 100])
    runs: PositiveInt = 10
    epochs: PositiveInt = 1000
    decoder_width: Width = 1.0
    learning_rate: PositiveFloat = 1e-3


class AutoencoderCandidate(Candidate):
    weights: Annotated[np.ndarray, "weight"]  # the encoder's, and none if it is only a candidate


@gpu_step
def autoencoder(
    pixels: np.ndarray,
    encoded: np.ndarray,
    backbone: Backbone,
    size: Size,
    split: Split,
    decoder_width: float,
    learning_rate: float,
    epochs: int,
    batch_size: int,
    seed: int,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> AutoencoderCandidate:
    """It learns the images from the trunk's output for them, which is `encoded`."""
    from plantbench.backends.keras import training
    from plantbench.models.cae import algorithm

    train = split.train
    inputs, images = encoded[train], network_input(pixels[train], backbone.size)
    architecture = backbone, size[CODE_SIZE], decoder_width, learning_rate
    with training.initialised(algorithm.build, architecture, seed) as model:
        pools = partial(shuffled, inputs, images, batch_size, seed)
        _, mse = training.train(model, pools, epochs, checkpoint).T
        encoder, decoder = model.layers
        encode = partial(algorithm.codes, encoder)
        features = embedded(encoded, train, encode(inputs), encode)
        if isinstance(split, Survey):
            variance = partial(algorithm.decoded_variance, decoder)
            maps, weights = variance_maps(features[train], variance, DECODED_SAMPLES), np.empty(0)
        else:
            maps, weights = None, training.flat_weights(encoder)
    # A short fit is judged by its last half, since it starts far from where it ends.
    scored = min(SCORED_EPOCHS, math.ceil(len(mse) / 2))
    return AutoencoderCandidate(
        features=features,
        relevance=None,
        size=size,
        score=float(np.median(mse[-scored:])),
        maps=maps,
        mse=mse,
        weights=weights,
    )


class AutoencoderEncoder(Encoder):
    backbone: Backbone
    code_size: int
    weights: np.ndarray

    @cached_property
    def _codes(self) -> Callable[[np.ndarray], np.ndarray]:
        from plantbench.backends.keras.training import set_flat_weights
        from plantbench.models.cae import algorithm

        encoder = algorithm.build_encoder(self.backbone, self.code_size)
        set_flat_weights(encoder, self.weights)
        return partial(algorithm.codes, encoder)

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        from plantbench.models.vgg16_paper.algorithm.blocks import trunk_output

        return self._codes(trunk_output(self.backbone, network_input(pixels, self.backbone.size)))


class Autoencoder(OnTrunk, SearchedFactors):
    name, title = "cae", "Autoencoder"
    tables = (*SearchedFactors.tables, AutoencoderSettings, NetworkSettings)
    budgets = (
        *SearchedFactors.budgets,
        "cae.code_sizes",
        "cae.runs",
        "cae.epochs",
        "cae.decoder_width",
        "networks.width",
    )

    def candidate(
        self, path: str, size: Size, split: Split, seed: int
    ) -> Task[AutoencoderCandidate]:
        settings, networks = self.job.table(AutoencoderSettings), self.job.networks
        each = BLOCK5_SECONDS * networks.width**2 + DECODER_SECONDS * settings.decoder_width**2
        return self.graph.task(autoencoder, path, self.seconds(settings.epochs * (each + 0.002)))(
            self.graph.pixels.pixels,
            self.trunk_output().encoded,
            self.backbone,
            size,
            split,
            settings.decoder_width,
            settings.learning_rate,
            settings.epochs,
            networks.batch_size,
            seed,
        )

    @cached_property
    def searches(self) -> list[Task[Search]]:
        settings = self.job.table(AutoencoderSettings)
        return [self.search(CODE_SIZE, settings.code_sizes, {}, "lowest", settings.runs)]

    def encoder(self, fold: Fold) -> Encoder:
        path = fold.path(self.name, "features")
        fit = self.candidate(path, self.chosen_size, fold.split, self.seed(fold)).result
        return AutoencoderEncoder(self.backbone, fit.size[CODE_SIZE], fit.weights)

    @classmethod
    def size_plots(cls, data: DatasetResults) -> Iterator[Plot]:
        from plantbench.models.cae.figures import code_sizes

        if search := data.one(Search, search_path(cls.name, CODE_SIZE)):
            yield Plot(
                "code-sizes",
                code_sizes(search),
                "Code size of the autoencoder",
                "Each dot is one run's median training error over its last epochs. "
                "The lowest wins.",
                number=4,
            )

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        settings, narrowed = data.job.table(AutoencoderSettings), ""
        if settings.decoder_width < 1:
            narrowed = f" with {settings.decoder_width:g} of the published decoder's width"
        yield (
            f"A convolutional autoencoder{narrowed} was trained for {settings.epochs} epochs, its "
            f"code size chosen on {cls.surveyed(data)}, without labels, among "
            f"{', '.join(map(str, settings.code_sizes))}."
        )
        yield from super().methods(data, name)
