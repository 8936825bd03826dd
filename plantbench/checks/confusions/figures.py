"""The confusion matrix, and pictures of the commonest mistakes."""

import math

import numpy as np
from matplotlib.figure import Figure

from plantbench.checks.confusions.steps import Mistakes
from plantbench.core.results import DatasetResults
from plantbench.report.drawing import grid, heading, matrix, panels


def confusion_matrix(data: DatasetResults, counts: np.ndarray, cluster: np.ndarray) -> Figure:
    """A panel for each cluster of classes, with a column for the images that went elsewhere."""
    tested = counts.sum(axis=1) > 0
    clusters = np.unique(cluster[tested & (cluster >= 0)])
    height = 3.2 if len(clusters) > 1 else 4.2 + 0.03 * tested.sum()
    figure, axes = panels(len(clusters), height, columns=2)
    for panel, each in zip(axes, clusters, strict=True):
        members = np.flatnonzero(cluster == each)
        rows = members[tested[members]]
        shares = counts[np.ix_(rows, members)] / counts[rows].sum(axis=1, keepdims=True)
        columns = [data.short(c) for c in members]
        if len(members) < len(counts):
            shares = np.column_stack([shares, 1 - shares.sum(axis=1)])
            columns.append("elsewhere")
        text = "{:.0%}" if len(columns) < 13 else ""
        matrix(panel, shares, [data.short(c) for c in rows], columns, text)
        panel.set(xlabel="Predicted", ylabel="True")
    return figure


def confused(data: DatasetResults, mistakes: Mistakes) -> Figure | None:
    if not len(mistakes.count):
        return None
    figure, axes = grid(math.ceil(len(mistakes.count) / 2), 8, 0.35)
    rows = axes.reshape(-1, 4)
    pairs = zip(rows, mistakes.picture, mistakes.classes, mistakes.count, strict=False)
    for row, pictures, (true, named), count in pairs:
        for panel, picture in zip(row, pictures, strict=True):
            panel.imshow(picture)
        heading(row[0], f"{data.short(true)} ({count})")
        heading(row[2], f"→ {data.short(named)}")
    return figure
