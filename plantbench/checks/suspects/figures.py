"""The most suspicious images, and each pattern's typical ones."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from plantbench.checks.suspects.steps import Ranking
from plantbench.core.results import DatasetResults
from plantbench.report.drawing import grid, heading, heat_map, outline


def _draw_pair(photograph: Axes, heat: Axes, found: Ranking, shown: int) -> None:
    plant = found.plant[shown]
    photograph.imshow(found.picture[shown])
    heat_map(heat, found.maps[shown], plant.shape)
    outline(heat, plant)


def worst(data: DatasetResults, found: Ranking) -> Figure:
    figure, axes = grid(math.ceil(found.worst / 4), 8, 0.2)
    for shown, (photograph, heat) in enumerate(axes.reshape(-1, 2)[: found.worst]):
        _draw_pair(photograph, heat, found, shown)
        photograph.set_title(data.short(found.predicted[shown], 16), size=7)
        heat.set_title(f"{found.share[shown]:.0%} off plant", size=7)
    return figure


def patterns(data: DatasetResults, found: Ranking) -> Figure:
    typical = np.arange(found.worst, len(found.picture)).reshape(len(found.pattern_map), -1)
    figure, axes = grid(len(typical), 1 + 2 * typical.shape[1], 0.25)
    for number, (mean, *rest) in enumerate(axes):
        members = found.pattern == number
        named = np.bincount(found.predicted[members])
        heat_map(mean, found.pattern_map[number])
        heading(
            mean,
            f"{number + 1}: {members.sum()} images, {found.share[members].mean():.0%} of relevance "
            f"off the plant; {named.max() / named.sum():.0%} are called "
            f"{data.short(named.argmax())}",
        )
        for photograph, heat, shown in zip(rest[::2], rest[1::2], typical[number], strict=True):
            _draw_pair(photograph, heat, found, shown)
    return figure
