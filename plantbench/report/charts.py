"""Figures of numbers: the paper's figures 3 to 7. Each is None if its results are absent."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from plantbench.report.results import DatasetResults

INK, MUTED, GREEN, ORANGE = "#22302a", "#9aa5a0", "#1b7f5c", "#c8641b"
STYLE = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "boxplot.medianprops.color": INK,
    **{f"boxplot.{part}props.color": MUTED for part in ("box", "whisker", "cap")},
    "text.color": INK,
    "text.parse_math": False,  # class and file names stay text
    "legend.frameon": False,
    "pdf.fonttype": 42,
}
WIDTH = 8.6  # inches
ALPHA = 0.05
LEAST_P = 1e-16


def _panels(
    count: int, height: float, columns: int = 3, sharex: bool = False
) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure((WIDTH, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, sharex=sharex).flat)
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def _search(axes: Axes, search: xr.Dataset, xlabel: str, ylabel: str, scale: float = 1) -> None:
    tried, scores, winner = (
        search.tried.values,
        search.scores.values / scale,
        search.attrs["winner"],
    )
    joined = len(set(tried)) == len(tried)
    axes.plot(tried, scores, "o-" if joined else "o", color=MUTED, markersize=4)
    axes.plot(tried[winner], scores[winner], "*", color=ORANGE, markersize=13, label="chosen")
    axes.set(xlabel=xlabel, ylabel=ylabel, xticks=np.unique(tried))
    axes.legend()


def relevance(data: DatasetResults) -> Figure | None:
    cuts = [
        (protocol, model, node)
        for protocol in data.protocols
        for model, node in data.of(protocol, "factors").items()
        if "relevance" in node
    ]
    if not cuts:
        return None
    model = cuts[0][1]
    # One panel for each cut that differs, named after the first protocol that makes it.
    distinct = {tuple(node.candidate.values): (p, node) for p, _, node in reversed(cuts)}
    figure, axes = _panels(2 + len(distinct), 2.7, columns=2 if len(distinct) == 2 else 3)
    for panel, varied, label in zip(
        axes,
        ("n_inducing", "n_components"),
        ("Auxiliary points", "Latent dimensions"),
        strict=False,
    ):
        _search(panel, data.searches(varied)[model], label, "Bound (thousand nats)", 1000)
    for panel, (protocol, node) in zip(
        axes[2:],
        sorted(distinct.values(), key=lambda pair: data.protocols.index(pair[0])),
        strict=True,
    ):
        values = node.relevance.values
        order = np.argsort(-values)
        kept, rank = np.isin(order, node.candidate.values), np.arange(1, len(values) + 1)
        panel.plot(
            rank[~kept], values[order][~kept], ".", color=MUTED, label=f"{(~kept).sum()} cut"
        )
        panel.plot(rank[kept], values[order][kept], ".", color=GREEN, label=f"{kept.sum()} kept")
        panel.axvline(kept.sum() + 0.5, color=ORANGE, linewidth=1, linestyle="--")
        panel.set(
            xlabel="Dimension, by rank", ylabel="Relevance", title=data.protocol_title(protocol)
        )
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.legend()
    return figure


def code_sizes(data: DatasetResults) -> Figure | None:
    for search in data.searches("code_size").values():
        figure, (left, right) = _panels(2, 2.6)
        _search(left, search, "Code size", "Mean squared error")
        right.plot(np.arange(1, search.sizes["epoch"] + 1), search.mse, color=ORANGE)
        right.set(xlabel="Epoch of the chosen run", ylabel="Mean squared error", ylim=(0, None))
        right.xaxis.set_major_locator(MaxNLocator(integer=True))
        return figure
    return None


def _boxes(
    data: DatasetResults, values_in: Callable[[str], dict[str, np.ndarray]], label: str
) -> Figure | None:
    """A panel for each protocol, a row for each model, a dot for each repeat."""
    panels = {protocol: rows for protocol in data.protocols if (rows := values_in(protocol))}
    if not panels:
        return None
    tallest = max(map(len, panels.values()))
    figure, axes = _panels(len(panels), 0.95 + 0.33 * tallest, columns=2, sharex=True)
    for panel, (protocol, rows) in zip(axes, panels.items(), strict=True):
        colour = ORANGE if data.run["protocols"][protocol]["shortcuts"] else GREEN
        for place, values in enumerate(rows.values()):
            if len(values) >= 4:
                panel.boxplot(
                    values,
                    positions=[place],
                    orientation="horizontal",
                    widths=0.6,
                    showfliers=False,
                    manage_ticks=False,
                )
            panel.plot(
                values, np.full(len(values), place), "o", color=colour, alpha=0.65, markersize=5
            )
        panel.set_yticks(range(len(rows)), map(data.title, rows))
        panel.set(xlabel=label, title=data.protocol_title(protocol), ylim=(len(rows) - 0.4, -0.6))
        panel.tick_params(labelbottom=True)
        panel.grid(axis="x", color="#e8ece9")
    return figure


def _metric(data: DatasetResults, name: str, scale: float, label: str) -> Figure | None:
    def values_in(protocol: str) -> dict[str, np.ndarray]:
        return {m: scale * node[name].values for m, node in data.of(protocol, "evaluation").items()}

    return _boxes(data, values_in, label)


def accuracy(data: DatasetResults) -> Figure | None:
    return _metric(data, "accuracy", 100, "Accuracy (%)")


def mutual_information(data: DatasetResults) -> Figure | None:
    return _metric(data, "mutual_information", 1, "Mutual information (bits)")


def mcnemar(data: DatasetResults) -> Figure | None:
    reference = data.reference

    def values_in(protocol: str) -> dict[str, np.ndarray]:
        pairs = data.comparisons(protocol).items()
        against = {m: row["mcnemar_p"] for pair, row in pairs if reference in pair for m in pair}
        others = [m for m in data.run["models"] if m in against and m != reference]
        return {model: np.log10(np.maximum(against[model], LEAST_P)) for model in others}

    figure = _boxes(data, values_in, f"log₁₀ p against {data.title(reference)}")
    for panel in figure.axes if figure else ():
        panel.axvline(np.log10(ALPHA), color=INK, linewidth=1, linestyle="--")
    return figure
