"""The loop over epochs, for any backend: seeded, resumable, and stopped early if asked."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from plantbench.data.batches import Pool
from plantbench.plumbing.checkpoint import Checkpoint, State


class Learner(Protocol):
    """A network with its optimiser."""

    def epoch(self, number: int, pools: Iterable[Pool], rate_share: float) -> np.ndarray:
        """Trains at this share of its first learning rate. Gives the mean loss and metric."""

    def state(self) -> State:
        """All that training changes."""

    def restore(self, state: State) -> None: ...

    def weights(self) -> np.ndarray: ...

    def set_weights(self, flat: np.ndarray) -> None: ...

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """If it is a classifier."""


class EarlyStopping(NamedTuple):
    scores: Callable[[], np.ndarray]  # the loss and metric on the validation images, as of now
    patience: int  # epochs
    by_metric: bool = False  # the highest wins, and the loss only breaks ties

    def best(self, history: Sequence[np.ndarray]) -> int:
        scores = np.array(history)
        return int(np.lexsort((scores[:, 2], -scores[:, 3].round(6) * self.by_metric))[0])


def run_epochs(
    learner: Learner,
    pools: Callable[[int], Iterable[Pool]],
    epochs: int,
    checkpoint: Checkpoint,
    stopping: EarlyStopping | None = None,
    anneal: bool = False,
) -> np.ndarray:
    """Train in place on each epoch's `pools`; with `anneal`, at a rate that falls as a cosine.

    Returns a row for each epoch: the mean loss and metric, then with `stopping` the same on the
    validation images, and the network is left as it was after its best epoch.
    """
    history, best = [], np.empty(0)
    if saved := checkpoint.restore():
        history, best = list(saved["history"]), saved["best"]
        learner.restore(saved)

    def state() -> State:
        return {**learner.state(), "history": np.array(history), "best": best}

    for epoch in range(len(history), epochs):
        if stopping and history and epoch - stopping.best(history) > stopping.patience:
            break
        rate_share = (1 + np.cos(np.pi * epoch / epochs)) / 2 if anneal else 1
        row = learner.epoch(epoch, pools(epoch), rate_share)
        if not np.isfinite(row).all():
            raise FloatingPointError(
                f"training diverged in epoch {epoch + 1}; lower the learning rate"
            )
        if stopping:
            row = np.r_[row, stopping.scores()]
        history.append(row)
        if stopping and stopping.best(history) == epoch:
            best = learner.weights()
        checkpoint.offer(state)
    if stopping:
        learner.set_weights(best)
    return np.array(history)
