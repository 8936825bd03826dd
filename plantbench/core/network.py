"""Training a network on one split. Ours and users' all go through here."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Annotated, TypedDict

import numpy as np
from scipy.special import log_softmax

from plantbench.backends.epochs import EarlyStopping, Learner, run_epochs
from plantbench.core.labels import Truth
from plantbench.core.predictor import Fit, Predictions
from plantbench.core.split import Split
from plantbench.data.batches import Pool
from plantbench.data.splits import held_out
from plantbench.engine.task import gpu_step
from plantbench.plumbing.checkpoint import NO_CHECKPOINT, Checkpoint
from plantbench.plumbing.record import Record
from plantbench.stats.heads import calibration, class_weights, rare_class_lift, unseen

if TYPE_CHECKING:
    import keras

    from plantbench.backends.keras.training import Trained

LEAST_TO_CALIBRATE = 20  # validation images


class Trainable(Record):
    """The part of a network that trains. All before it is frozen, and runs once for all folds."""

    n_classes: int
    learning_rate: float

    def build(self) -> "keras.Model":
        """Compiled, with accuracy as its one metric."""
        raise NotImplementedError

    @contextmanager
    def learner(self, seed: int) -> Iterator[Learner]:
        from plantbench.backends.keras.training import KerasLearner, initialised

        with initialised(type(self).build, (self,), seed) as model:
            yield KerasLearner(model)

    def with_weights(
        self, weights: np.ndarray, adjust: "Callable[[keras.Model], None] | None" = None
    ) -> "Trained":
        from plantbench.backends.keras.training import Trained

        return Trained(type(self).build, (self,), weights, adjust)


class Feed(Record):
    """What the trainable part is given. `rows` are masks over the data set."""

    def training(
        self, rows: np.ndarray, label: np.ndarray, seed: int, epoch: int
    ) -> Iterable[Pool]:
        raise NotImplementedError

    def through(self, function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        """What the function makes of those images, as they are."""
        raise NotImplementedError


class Schedule(Record):
    epochs: int
    anneal: bool = False
    validation_share: float = 0  # of the training images, which pick the best epoch
    patience: int = 0
    balanced: bool = True  # whether each class counts the same, there and in the labels


class TrainingRecord(TypedDict):
    history: list[list[float]]  # by epoch: loss and accuracy, then those on any validation images
    best_epoch: int
    training_loss: float  # in the last epoch
    training_accuracy: float


class NetworkFit(Fit):
    weights: Annotated[np.ndarray, "weight"]
    offset: Annotated[np.ndarray, "class"]  # −∞ for a class that it never saw
    factor: float | None = None  # on the logits, which calibrates them
    lift: Annotated[np.ndarray | None, "class"] = None

    def decide(self, logits: np.ndarray) -> Predictions:
        return _decided(logits, self.factor or 1, self.offset, self.lift)


def _decided(
    logits: np.ndarray, factor: float, offset: np.ndarray, lift: np.ndarray | None
) -> Predictions:
    return Predictions.from_logits(factor * logits + offset).lifted(lift)


def _validation_scores(
    logits: np.ndarray, label: np.ndarray, lift: np.ndarray | None
) -> np.ndarray:
    """The loss and the accuracy. With a `lift`, each class counts the same."""
    losses = -log_softmax(logits, axis=1)[range(len(label)), label]
    is_right = Predictions.from_logits(logits).lifted(lift).predicted == label
    weights = None if lift is None else class_weights(label)
    return np.average([losses, is_right], axis=1, weights=weights)


@gpu_step
def network(
    trainable: Trainable,
    feed: Feed,
    schedule: Schedule,
    truth: Truth,
    split: Split,
    seed: int,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> NetworkFit:
    label, train, held = truth.label, split.train, np.zeros_like(split.train)
    if share := schedule.validation_share:
        held[train] = held_out(label[train], truth.group[train], share, seed, split_lone=True)

    lift = rare_class_lift(label[train], truth.n_classes) if schedule.balanced else None

    offset, factor = unseen(label[train], truth.n_classes), 1.0
    with trainable.learner(seed) as learner:

        def validated() -> np.ndarray:
            return _validation_scores(feed.through(learner.logits, held), label[held], lift)

        stopping = EarlyStopping(validated, schedule.patience, True) if held.any() else None
        pools = partial(feed.training, train & ~held, label, seed)
        history = run_epochs(learner, pools, schedule.epochs, checkpoint, stopping, schedule.anneal)
        logits, weights = feed.through(learner.logits, split.test), learner.weights()
        if held.sum() >= LEAST_TO_CALIBRATE:
            factor, _ = calibration(feed.through(learner.logits, held) + offset, label[held])

    found = _decided(logits, factor, offset, lift)
    last_loss, last_accuracy, *_ = history[-1].tolist()
    return NetworkFit(
        predicted=found.predicted,
        probability=found.probability,
        weights=weights,
        offset=offset,
        factor=factor,
        lift=lift,
        fitted=TrainingRecord(
            history=history.tolist(),
            best_epoch=stopping.best(list(history)) if stopping else len(history) - 1,
            training_loss=last_loss,
            training_accuracy=last_accuracy,
        ),
    )
