"""Training curves."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from plantbench.core.network import TrainingRecord
from plantbench.report.drawing import GREEN, MUTED, ORANGE, panels


def _draw(axes: Axes, training: np.ndarray, validation: np.ndarray | None, kept: int) -> None:
    epochs = np.arange(len(training)) + 1
    axes.plot(epochs, training, color=MUTED, linewidth=1)
    if validation is not None:
        axes.plot(epochs, validation, color=GREEN, linewidth=1)
    judged = training if validation is None else validation
    axes.plot(epochs[kept], judged[kept], "*", color=ORANGE)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def curves(models: list[tuple[str, list[TrainingRecord]]]) -> Figure:
    """Each model comes as its title and its folds."""
    figure, axes = panels(2 * len(models), 2.4, columns=2)
    for (title, folds), left, right in zip(models, axes[::2], axes[1::2], strict=True):
        for fold in folds:
            loss, accuracy, *validation = np.array(fold["history"]).T
            held_loss, held_accuracy = validation or (None, None)
            _draw(left, loss, held_loss, fold["best_epoch"])
            _draw(right, accuracy, held_accuracy, fold["best_epoch"])
        left.set(xlabel="Epoch", ylabel="Loss", title=title)
        right.set(xlabel="Epoch", ylabel="Accuracy", title=title)
    return figure
