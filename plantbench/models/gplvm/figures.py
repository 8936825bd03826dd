"""How the GP-LVM's size was chosen, and which of its dimensions were cut."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from plantbench.core.results import DatasetResults
from plantbench.models.latent.embedding import Search
from plantbench.models.latent.figures import draw_search
from plantbench.models.latent.selection import SelectedFactors
from plantbench.report.drawing import GREEN, MUTED, ORANGE, panels


def _draw_cut(axes: Axes, relevance: np.ndarray, candidates: np.ndarray, title: str) -> None:
    order = np.argsort(-relevance)
    values, kept, rank = relevance[order], np.isin(order, candidates), np.arange(len(order)) + 1
    axes.plot(rank[~kept], values[~kept], ".", color=MUTED, label=f"{(~kept).sum()} cut")
    axes.plot(rank[kept], values[kept], ".", color=GREEN, label=f"{kept.sum()} kept")
    axes.axvline(kept.sum() + 0.5, color=ORANGE, linewidth=1, linestyle="--")
    axes.set(xlabel="Dimension, by rank", ylabel="Relevance", title=title)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()


def size_and_cut(
    data: DatasetResults, model: str, points: Search, dimensions: Search
) -> Figure | None:
    # One panel for each cut that differs, named after the first protocol that makes it.
    cuts: dict[tuple[int, ...], str] = {}
    for protocol in data.protocols:
        if selected := data.of(SelectedFactors, protocol).get(model):
            cuts.setdefault(tuple(selected.candidate), protocol)
    if not cuts or dimensions.relevance is None:
        return None
    figure, (first, second, *rest) = panels(2 + len(cuts), 2.7, columns=2 if len(cuts) == 2 else 3)
    draw_search(first, points, "Auxiliary points", "Bound (thousand nats)", 1000)
    draw_search(second, dimensions, "Latent dimensions", "Bound (thousand nats)", 1000)
    for axes, (kept, protocol) in zip(rest, cuts.items(), strict=True):
        _draw_cut(axes, dimensions.relevance, np.array(kept), data.protocol_title(protocol))
    return figure
