"""The first paper's latent factors: their sizes, their maps, and the published figures."""

from collections.abc import Callable, Iterator

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from plantbench.report.drawing import (
    GREEN,
    MUTED,
    ORANGE,
    grid,
    heat_map,
    panels,
    significant,
)
from plantbench.report.results import DatasetResults
from plantbench.report.words import ALPHA, Table

MOST_FACTORS = 24


def findings(data: DatasetResults) -> Iterator[str]:
    yield from _against_pca(data, data.protocols[0])
    yield from _factors(data, data.protocols[0])


def _against_pca(data: DatasetResults, protocol: str) -> Iterator[str]:
    linear = data.run["linear_model"]
    for pair, row in data.comparisons(protocol).items():
        if linear in pair and set(pair) & data.searches("n_components").keys():
            better, worse = map(data.title, pair)
            if row["p"] < ALPHA:
                yield f"{better} features beat {worse}'s by {100 * row['difference']:.1f} points."
            else:
                yield (
                    f"{better} and {worse} features can't be told apart here: they differ by "
                    f"{100 * row['difference']:.1f} ± {100 * row['margin']:.1f} points."
                )


def _factors(data: DatasetResults, protocol: str) -> Iterator[str]:
    for model, node in data.of(protocol, "evaluation").items():
        folds = [fit for repeat in node.attrs["fitted"] for fit in repeat]
        if empty := sum("no_solution" in fit for fit in folds):
            yield (
                f"In {empty} of {len(folds)} folds, the {data.title(model)} features were too "
                "alike for the SVM to have a solution, and the commonest class was named."
            )
        fits = [fit for fit in folds if "selected" in fit]
        if weak := sum(fit["none_passed"] for fit in fits):
            yield (
                f"In {weak} of {len(fits)} folds, no {data.title(model)} feature was related to "
                "the label, and the strongest one was used alone."
            )
        elif fits and model in data.of(protocol, "factors"):
            count = np.median([len(fit["selected"]) for fit in fits])
            yield (
                f"The {data.title(model)} classifier typically rests on {count:.0f} learned "
                "features; the maps below show the regions that such features describe."
            )


def against_published(data: DatasetResults) -> Table | None:
    """The paper's figures, ours under its protocol, and ours under the protocols with no leak."""
    kinds = data.run["protocols"]
    shown = [p for p in data.protocols if kinds[p]["as_published"]]
    if not data.about["published"] or not shown:
        return None
    shown += [p for p in data.protocols if not kinds[p]["shortcuts"]]

    def obtained(protocol: str, model: str, figure: str) -> object:
        if figure in ("features", "which"):
            node = data.of(protocol, "factors").get(model)
            kept = None if node is None else node.factor.values.tolist()
            return len(kept) if kept and figure == "features" else kept
        node = data.of(protocol, "evaluation").get(model)
        return None if node is None else float(node[figure].mean())

    figures: dict[str, tuple[str, Callable[..., str]]] = {
        "accuracy": ("accuracy", "{:.2%}".format),
        "mutual_information": ("mutual information (bits)", "{:.2f}".format),
        "features": ("features selected", str),
        "which": ("which features", lambda numbers: " ".join(map(str, numbers))),
    }
    rows = []
    for model, published in data.about["published"]["models"].items():
        for figure, value in published.items() if model in data.run["models"] else ():
            name, text = figures[figure]
            values = [value, *(obtained(protocol, model, figure) for protocol in shown)]
            rows.append(
                [f"{data.title(model)}: {name}", *("–" if v is None else text(v) for v in values)]
            )
    return Table(["", "Published", *map(data.protocol_title, shown)], rows)


def _search(axes: Axes, search: xr.Dataset, xlabel: str, ylabel: str, scale: float = 1) -> None:
    tried = search.tried.values
    scores = search.scores.values / scale
    winner = search.attrs["winner"]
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
    figure, axes = panels(2 + len(distinct), 2.7, columns=2 if len(distinct) == 2 else 3)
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
        figure, (left, right) = panels(2, 2.6)
        _search(left, search, "Code size", "Mean squared error")
        right.plot(np.arange(1, search.sizes["epoch"] + 1), search.mse, color=ORANGE)
        right.set(xlabel="Epoch of the chosen run", ylabel="Mean squared error", ylim=(0, None))
        right.xaxis.set_major_locator(MaxNLocator(integer=True))
        return figure
    return None


def maps(data: DatasetResults, protocol: str, model: str) -> Figure:
    node, test = (data.of(protocol, kind)[model] for kind in ("factors", "factors_test"))
    chosen = np.sort(np.argsort(-np.abs(node.rho.values))[:MOST_FACTORS])
    bands = -(-len(chosen) // 8)
    figure, axes = grid(2 * bands, 8, 0.1)
    for heat, tested, i in zip(axes[::2].flat, axes[1::2].flat, chosen, strict=False):
        heat_map(heat, node.maps.values[i])
        heat.set_title(f"F{node.factor.values[i]}  ρ {node.rho.values[i]:+.2f}", size=8)
        significant(tested, test, i, data.run["settings"]["saliency"]["alpha_latent"])
    return figure
