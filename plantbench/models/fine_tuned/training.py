"""A factory's classifier as a frozen trunk and a head, and what the head is fed."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from plantbench.backends.factories import Factory
from plantbench.core.network import Feed, Trainable
from plantbench.core.settings import SettingsTable, Share, Side
from plantbench.core.shards import Shard, Shards, gathered, pools
from plantbench.data.batches import Pool
from plantbench.data.preprocess import posed
from plantbench.engine.task import gpu_step

if TYPE_CHECKING:
    import keras


class TrainingSettings(SettingsTable):
    key = "training"

    start: Literal["random", "pretrained"] = "random"
    train_all: bool = False
    size: Side = 256
    epochs: PositiveInt = 200
    patience: PositiveInt = 20
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 1e-3
    anneal: bool = False
    poses: Annotated[int, Field(ge=1, le=4)] = 1
    validation_share: Share = 0.1


class FactoryHead(Trainable):
    factory: Factory

    def build(self) -> "keras.Model":
        from plantbench.backends.keras.finetune import head

        return head(self.factory, self.n_classes, self.learning_rate)


@gpu_step
def encode(images: Shard, factory: Factory, n_classes: int, pose: int) -> Shard:
    """What the head trains on, for a shard in a pose. Empty if that is the images as they are."""
    from plantbench.backends.keras import finetune, training

    trunk = finetune.trunk(factory, n_classes)
    if trunk is None and pose == 0:
        return Shard(index=np.empty(0, dtype=int), values=np.empty(0))
    values = posed(images.values, pose)
    return Shard(
        index=images.index, values=values if trunk is None else training.apply(trunk, values)
    )


class PosedFeed(Feed):
    """Each shard takes the next pose in each epoch."""

    images: Shards
    encoded: Sequence[Shards]  # by pose
    batch_size: int

    @cached_property
    def _poses(self) -> list[Shards]:
        return [shards if len(shards[0].index) else self.images for shards in self.encoded]

    def training(
        self, rows: np.ndarray, label: np.ndarray, seed: int, epoch: int
    ) -> Iterable[Pool]:
        poses = self._poses
        shards = [
            poses[(epoch + number) % len(poses)][number] for number in range(len(self.images))
        ]
        return pools(shards, rows, label, self.batch_size, np.random.default_rng([seed, epoch]))

    def through(self, function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        return gathered(self._poses[0], rows, function)
