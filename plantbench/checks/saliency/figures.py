"""The first paper's galleries, with their significant pixels."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from plantbench.checks.saliency.results import Decisions, TestedFactors
from plantbench.checks.saliency.steps import Significance
from plantbench.core.results import DatasetResults
from plantbench.explain.scores import varied_first
from plantbench.report.drawing import GREEN, grid, heat_map, outline

SHOWN = 6  # images in a gallery
LEVELS = ListedColormap(["#f1f3f2", "#a5d6c2", GREEN])  # not significant, alone, among all


def _draw_test(axes: Axes, test: Significance, number: int, alpha: float) -> None:
    level = (test.p[number] < alpha).astype(int) + (test.p_adjusted[number] < alpha)
    axes.imshow(level, cmap=LEVELS, vmin=0, vmax=2, interpolation="nearest")


def _gallery(
    data: DatasetResults, found: Decisions, chosen: np.ndarray, alpha: float
) -> Figure | None:
    if not len(chosen):
        return None
    figure, axes = grid(math.ceil(len(chosen) / 2), 6, 0.25)
    for (photograph, heat, tested), i in zip(axes.reshape(-1, 3), chosen, strict=False):
        photograph.imshow(found.images.picture[i])
        label = data.classes[found.maps.predicted[i]]
        photograph.set_title(f"{label[:14]} (image {found.maps.index[i]})", size=8)
        heat_map(heat, found.maps.maps[i])
        outline(heat, found.images.plant[i])
        share, chance = found.images.on_plant[i], found.images.on_plant_by_chance[i]
        heat.set_title(f"{share:.0%} on plant (chance {chance:.0%})", size=7)
        _draw_test(tested, found.test, i, alpha)
        tested.set_title("significant pixels", size=7)
    return figure


def on_plant(data: DatasetResults, found: Decisions, alpha: float) -> Figure | None:
    better_half = found.judged[: len(found.judged) // 2]
    return _gallery(data, found, varied_first(better_half, found.maps.predicted)[:SHOWN], alpha)


def off_plant(data: DatasetResults, found: Decisions, alpha: float) -> Figure | None:
    worse_half = found.judged[len(found.judged) // 2 :]
    return _gallery(data, found, np.flip(worse_half)[:SHOWN], alpha)


def factor_maps(found: TestedFactors, most: int, alpha: float) -> Figure:
    selected = found.selected
    chosen = np.sort(np.argsort(-np.abs(selected.rho))[:most])
    figure, axes = grid(2 * math.ceil(len(chosen) / 8), 8, 0.1)
    for heat, tested, i in zip(axes[::2].flat, axes[1::2].flat, chosen, strict=False):
        heat_map(heat, selected.maps[i])
        heat.set_title(f"F{selected.factor[i]}  ρ {selected.rho[i]:+.2f}", size=8)
        _draw_test(tested, found.test, i, alpha)
    return figure
