"""How each class's networks learned, and what they make of an image."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from plantbench.core.results import DatasetResults
from plantbench.models.oneclass.insides import ClassPictures
from plantbench.report.drawing import GREEN, MUTED, grid, panels


def _draw_bands(axes: Axes, training: np.ndarray, validation: np.ndarray, title: str) -> None:
    """Of (epochs, classes) values."""
    for values, colour, label in [(training, MUTED, "training"), (validation, GREEN, "validation")]:
        epochs = np.arange(len(values)) + 1
        low, middle, high = np.nanquantile(values, [0.1, 0.5, 0.9], axis=1)
        axes.fill_between(epochs, low, high, color=colour, alpha=0.2, linewidth=0)
        axes.plot(epochs, middle, color=colour, label=label)
    axes.set(xlabel="Epoch", title=title)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def curves(shown: ClassPictures) -> Figure:
    figure, (left, middle, right) = panels(3, 2.5)
    loss, _, held_loss, _ = shown.autoencoder_history.T
    _draw_bands(left, loss, held_loss, "Autoencoders' loss")
    loss, accuracy, held_loss, held_accuracy = shown.siamese_history.T
    _draw_bands(middle, loss, held_loss, "Siamese networks' loss")
    _draw_bands(right, accuracy, held_accuracy, "Siamese networks' accuracy")
    left.legend()
    return figure


def reconstructions(data: DatasetResults, shown: ClassPictures) -> Figure | None:
    if not len(shown.picture):
        return None
    figure, axes = grid(math.ceil(len(shown.picture) / 2), 6, 0.25)
    examples = zip(axes.reshape(-1, 3), shown.picture, shown.reconstruction, shown.by, strict=False)
    for row, picture, made, (right, wrong) in examples:
        titles = [data.short(right), "by its own", f"by {data.short(wrong, 18)}"]
        for panel, image, title in zip(row, [picture, *made.clip(0, 1)], titles, strict=True):
            panel.imshow(image)
            panel.set_title(title, size=7)
    return figure
