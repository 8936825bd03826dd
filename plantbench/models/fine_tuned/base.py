"""Any classifier that trains by the `training` settings, ours or a user's."""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

from plantbench.backends.factories import Factory
from plantbench.core.graph import Fold
from plantbench.core.model import Model
from plantbench.core.network import NetworkFit, Schedule, Trainable, network
from plantbench.core.predictor import Attributable
from plantbench.core.shards import Shard
from plantbench.engine.task import Task
from plantbench.models.fine_tuned.predictor import FineTunedPredictor
from plantbench.models.fine_tuned.training import FactoryHead, PosedFeed, TrainingSettings, encode

PIXEL_SECONDS = 1e-6  # roughly, for a forward pass on one core


class Network(Model):
    """Its predictor can be explained by every attribution method."""

    tables = (TrainingSettings,)

    @property
    def input_shape(self) -> tuple[int, int]:
        raise NotImplementedError

    def predictor(self, fold: Fold) -> Attributable:
        raise NotImplementedError

    @property
    def image_seconds(self) -> float:
        height, width = self.input_shape
        return height * width * PIXEL_SECONDS


class FineTuned(Network):
    budgets = tuple(
        f"training.{key}" for key in ("start", "size", "epochs", "learning_rate", "poses")
    )
    trains_a_network = True
    has_published_weights: ClassVar[bool] = False

    @cached_property
    def factory(self) -> Factory:
        raise NotImplementedError

    @property
    def input_shape(self) -> tuple[int, int]:
        return self.factory.shape

    @property
    def training(self) -> TrainingSettings:
        return self.job.table(TrainingSettings)

    def follows(self) -> list[str]:
        idle = set()
        if not self.has_published_weights and self.training.start != "random":
            idle.add("start")
        if not self.pretrained() and not self.training.train_all:
            idle.add("train_all")
        keys = [f"training.{key}" for key in TrainingSettings.model_fields if key not in idle]
        return [key for key in super().follows() if key != "training"] + keys

    def seems_to_follow(self) -> list[str]:
        weights = ["networks.weights"] if self.has_published_weights else []
        return super().seems_to_follow() + weights

    @property
    def has_trunk(self) -> bool:
        """Whether most of it is frozen, as far as the settings tell."""
        return bool(self.pretrained()) and not self.training.train_all

    @cached_property
    def trainable(self) -> Trainable:
        return FactoryHead(len(self.graph.classes), self.training.learning_rate, self.factory)

    def encoded(self, pose: int) -> Sequence[Task[Shard]]:
        graph, tasks = self.graph, []
        for number, images in enumerate(graph.images(self.factory.shape)):
            seconds = graph.shard_sizes[number] * self.image_seconds if self.has_trunk else 0.01
            task = graph.task(encode, f"models/{self.name}/encoded/pose{pose}/{number}", seconds)
            tasks.append(task(images, self.factory, len(graph.classes), pose))
        return tasks

    @cached_property
    def feed(self) -> PosedFeed:
        poses = [
            [task.result for task in self.encoded(pose)] for pose in range(self.training.poses)
        ]
        return PosedFeed(self.graph.images(self.factory.shape), poses, self.training.batch_size)

    def fit(self, fold: Fold) -> Task[NetworkFit]:
        own, passes = self.training, 0.2 if self.has_trunk else 4
        seconds = 10 + self.graph.n_images * own.epochs * passes * self.image_seconds
        schedule = Schedule(
            own.epochs, own.anneal, own.validation_share, own.patience, fold.rules.is_balanced
        )
        return self.graph.task(network, fold.path(self.name), seconds)(
            self.trainable, self.feed, schedule, self.graph.truth, fold.split, self.seed(fold)
        )

    def predictor(self, fold: Fold) -> Attributable:
        assert isinstance(self.trainable, FactoryHead)
        pad, method = self.job.images.pad, self.job.explain.method
        return FineTunedPredictor(pad, method, self.trainable, self.fit(fold).result)


def how_trained(training: TrainingSettings, size: str | None = None) -> str:
    """The end of a sentence of the methods."""
    annealed = ", falling as a cosine" if training.anneal else ""
    posed = f" in {training.poses} flipped poses" if training.poses > 1 else ""
    return (
        f"trained with Adam (learning rate {training.learning_rate}{annealed}; batches of "
        f"{training.batch_size}) for at most {training.epochs} epochs on images of "
        f"{size or f'about {training.size}² pixels'}{posed}, and the best epoch on "
        f"{100 * training.validation_share:g}% of the training images was kept"
    )
