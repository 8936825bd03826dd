"""The methods' agreement, and the second paper's galleries."""

import math

import numpy as np
from matplotlib.figure import Figure

from plantbench.checks.explanations.methods import TITLES
from plantbench.checks.explanations.summary import MethodScores
from plantbench.core.results import DatasetResults
from plantbench.explain.scores import saliency
from plantbench.report.drawing import grid, heat_map, matrix, outline, panels

TWINS = ("lrp_z", "input_x_gradient")  # one quantity on a ReLU network


def agreement(found: MethodScores) -> Figure:
    methods, values = found.method.tolist(), found.agreement.copy()
    twins = np.isin(methods, TWINS)
    values[np.outer(twins, twins) | np.eye(len(methods), dtype=bool)] = np.nan
    figure, (panel,) = panels(1, 4.4)
    titles = [TITLES[method] for method in methods]
    matrix(panel, values, titles, titles, "{:.2f}")
    return figure


def gallery(data: DatasetResults, found: MethodScores, number: int) -> Figure | None:
    examples = np.flatnonzero(found.gallery == number)
    if not len(examples):
        return None
    methods, (_, height, width) = found.method.tolist(), found.plant.shape
    columns = min(6, len(methods) + 1)
    rows_each = math.ceil((len(methods) + 1) / columns)
    figure, axes = grid(rows_each * len(examples), columns, 0.22, height / width)
    for i, (photograph, *heats) in zip(examples, axes.reshape(len(examples), -1), strict=True):
        true, named = data.labels.label[found.index[i]], found.predicted[i]
        title = data.short(true, 13)
        if named != true:
            title += f" → {data.short(named, 13)}"
        photograph.imshow(found.picture[i])
        photograph.set_title(title, size=7, weight="bold")
        outline(photograph, found.lesion[i], "cyan")
        for panel, method, signed in zip(heats, methods, found.maps[i], strict=False):
            heat_map(panel, np.nan_to_num(saliency(signed, method)))
            outline(panel, found.plant[i])
            panel.set_title(TITLES[method], size=7)
    return figure
