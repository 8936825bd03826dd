"""Which classes a model gets right, which it confuses, and how it trained."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from plantbench.report.drawing import GREEN, MUTED, ORANGE, grid, heading, matrix, panels
from plantbench.report.results import DatasetResults
from plantbench.report.words import Table, percent

MOST_PANELS = 4


def counts(data: DatasetResults, model: str) -> np.ndarray:
    """(true, predicted), over all repeats."""
    predicted = data.main("evaluation")[model].predicted.values
    label, size = np.broadcast_to(data.labels.label.values, predicted.shape), len(data.classes)
    return np.bincount((label * size + predicted)[predicted >= 0], minlength=size**2).reshape(
        size, size
    )


def leading(data: DatasetResults) -> list[str]:
    """The study's own model and the best, if they have more to show than a score."""
    shown = data.main("confusions")
    return [
        m
        for m in dict.fromkeys([data.reference, *data.ranking(data.protocols[0])[:1]])
        if m in shown
    ]


def findings(data: DatasetResults) -> Iterator[str]:
    for model in leading(data)[-1:]:
        node = data.main("confusions")[model]
        for (true, named), count in zip(
            node.classes.values[:1], node["count"].values, strict=False
        ):
            yield (
                f"The commonest mistake of {data.title(model)} is to take {data.classes[true]} for "
                f"{data.classes[named]}: {count} image{'s' * int(count != 1)}."
            )


def per_class(data: DatasetResults, model: str) -> Table:
    table, repeats = counts(data, model), data.run["settings"]["cv"]["repeats"]
    right, true, named = np.diag(table), table.sum(1), table.sum(0)
    with np.errstate(invalid="ignore"):
        columns = right / true, right / named, 2 * right / (true + named)
    rows = [
        [name, f"{true[c] / repeats:g}", *(percent(column[c]) for column in columns)]
        for c, name in enumerate(data.classes)
        if true[c] or named[c]
    ]
    return Table(["Class", "Test images", "Recall", "Precision", "F1"], rows)


def confusion(data: DatasetResults, model: str) -> Figure:
    """With a hierarchy, a panel for each cluster, and a column for images routed elsewhere."""
    table, routing = counts(data, model), data.main("routing").get(model)
    cluster = np.zeros(len(table), dtype=int) if routing is None else routing.cluster.values
    tested = table.sum(1) > 0
    groups = [
        np.flatnonzero(cluster == each) for each in np.unique(cluster[tested & (cluster >= 0)])
    ]
    figure, axes = panels(
        len(groups), 3.2 if len(groups) > 1 else 4.2 + 0.03 * tested.sum(), columns=2
    )
    for panel, members in zip(axes, groups, strict=True):
        rows = members[tested[members]]
        shares = table[np.ix_(rows, members)] / table[rows].sum(1, keepdims=True)
        columns = [data.short(c) for c in members]
        if len(members) < len(table):
            shares, columns = np.c_[shares, 1 - shares.sum(1)], [*columns, "elsewhere"]
        matrix(
            panel,
            shares,
            [data.short(c) for c in rows],
            columns,
            "{:.0%}" if len(columns) < 13 else "",
        )
        panel.set(xlabel="Predicted", ylabel="True")
    return figure


def confused(data: DatasetResults, model: str) -> Figure | None:
    node = data.main("confusions")[model]
    if not (pairs := node.sizes["pair"]):
        return None
    figure, axes = grid(-(-pairs // 2), 8, 0.35)
    for row, pictures, (true, named), count in zip(
        axes.reshape(-1, 4),
        node.picture.values,
        node.classes.values,
        node["count"].values,
        strict=False,
    ):
        for panel, picture in zip(row, pictures, strict=True):
            panel.imshow(picture)
        for panel, title in [
            (row[0], f"{data.short(true)} ({count})"),
            (row[2], f"→ {data.short(named)}"),
        ]:
            heading(panel, title)
    return figure


def top_k(data: DatasetResults) -> Figure | None:
    nodes = data.main("evaluation")
    if not any("top5" in node for node in nodes.values()):
        return None
    figure, (panel,) = panels(1, 3.2)
    for model in data.ranking(data.protocols[0]):
        top = 100 * nodes[model].top.mean("repeat").values[: len(data.classes)]
        panel.plot(np.arange(1, len(top) + 1), top, "o-", markersize=3, label=data.title(model))
    panel.set(xlabel="Guesses allowed", ylabel="Test images named (%)", ylim=(0, 101))
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def training(data: DatasetResults) -> Figure | None:
    fits = {
        model: [fit for fit in node.attrs["fitted"][0] if "history" in fit]
        for model, node in data.main("evaluation").items()
    }
    if not (models := [model for model in fits if fits[model]][:MOST_PANELS]):
        return None
    figure, axes = panels(2 * len(models), 2.4, columns=2)
    for model, loss, accuracy in zip(models, axes[::2], axes[1::2], strict=True):
        for fit, (column, panel) in product(fits[model], enumerate([loss, accuracy])):
            curves = np.array(fit["history"])[:, column::2]
            for curve, colour in zip(curves.T, (MUTED, GREEN), strict=False):
                panel.plot(np.arange(1, len(curve) + 1), curve, color=colour, linewidth=1)
            panel.plot(fit["best_epoch"] + 1, curves[fit["best_epoch"], -1], "*", color=ORANGE)
            panel.set(xlabel="Epoch", ylabel=["Loss", "Accuracy"][column], title=data.title(model))
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
