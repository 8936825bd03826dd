"""The panel that shows a search for a size."""

import numpy as np
from matplotlib.axes import Axes

from plantbench.models.latent.embedding import Search
from plantbench.report.drawing import MUTED, ORANGE


def draw_search(axes: Axes, search: Search, xlabel: str, ylabel: str, unit: float = 1) -> None:
    tried, scores, winner = search.tried, search.scores / unit, search.winner
    has_one_run_each = len(set(tried)) == len(tried)
    axes.plot(tried, scores, "o-" if has_one_run_each else "o", color=MUTED, markersize=4)
    axes.plot(tried[winner], scores[winner], "*", color=ORANGE, markersize=13, label="chosen")
    axes.set(xlabel=xlabel, ylabel=ylabel, xticks=np.unique(tried))
    axes.legend()
