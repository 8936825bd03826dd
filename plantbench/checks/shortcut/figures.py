"""The masks, and the background's score among those of shuffled labels."""

import math

import numpy as np
from matplotlib.figure import Figure

from plantbench.checks.shortcut.steps import Segmentation
from plantbench.report.drawing import MUTED, ORANGE, grid, outline, panels


def masks(found: Segmentation) -> Figure:
    figure, axes = grid(math.ceil(len(found.picture) / 8), 8, 0)
    for panel, picture, plant in zip(axes.flat, found.picture, found.plant, strict=False):
        panel.imshow(picture)
        outline(panel, plant, "magenta")
    return figure


def shuffles(shuffled: np.ndarray, observed: float) -> Figure:
    figure, (panel,) = panels(1, 2)
    panel.hist(100 * shuffled, 30, color=MUTED, label="shuffled labels")
    panel.axvline(100 * observed, color=ORANGE, label="true labels")
    panel.set(
        xlabel="Balanced accuracy from the background alone (%)", ylabel="Shuffles", xlim=(0, 101)
    )
    panel.legend()
    return figure
