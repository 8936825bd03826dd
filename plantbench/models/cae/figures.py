"""How the autoencoder's code size was chosen."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from plantbench.models.latent.embedding import Search
from plantbench.models.latent.figures import draw_search
from plantbench.report.drawing import ORANGE, panels


def code_sizes(search: Search) -> Figure:
    figure, (left, right) = panels(2, 2.6)
    draw_search(left, search, "Code size", "Mean squared error")
    if search.mse is not None:
        right.plot(np.arange(len(search.mse)) + 1, search.mse, color=ORANGE)
    right.set(xlabel="Epoch of the chosen run", ylabel="Mean squared error", ylim=(0, None))
    right.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
