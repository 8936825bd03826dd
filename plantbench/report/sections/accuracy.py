"""Which model is the most accurate, and how sure that is."""

from collections.abc import Callable, Iterator

import numpy as np
from matplotlib.figure import Figure

from plantbench.report.drawing import (
    GREEN,
    INK,
    ORANGE,
    panels,
)
from plantbench.report.results import DatasetResults
from plantbench.report.words import ALPHA, Table, listed, p_text

LEAST_P = 1e-16


def findings(data: DatasetResults) -> Iterator[str]:
    yield from _ranking(data, data.protocols[0])
    yield from _optimism(data, data.protocols[0])


def _ranking(data: DatasetResults, protocol: str) -> Iterator[str]:
    best, *others = data.ranking(protocol)
    node, pairs = data.of(protocol, "evaluation")[best], data.comparisons(protocol)
    mean, margin = data.accuracy(protocol, best), node.attrs["accuracy_margin"]
    leaky = data.run["protocols"][protocol]["shortcuts"]
    yield (
        f"{data.title(best)} {'scored highest: it ' if others else ''}labelled {mean:.1%} of "
        f"{'test images' if leaky else 'images it had never seen'} correctly (95% interval "
        f"{max(0, mean - margin):.1%} to {min(1, mean + margin):.1%}; balanced accuracy "
        f"{float(node.balanced_accuracy.mean()):.1%})."
        + (f" This is optimistic, because {listed(leaky)}." if leaky else "")
    )
    tested = {
        m: f"{data.title(m)} ({data.accuracy(protocol, m):.1%})"
        for m in others
        if (best, m) in pairs
    }
    if beaten := [text for m, text in tested.items() if pairs[best, m]["p"] < ALPHA]:
        yield f"It is clearly better than {listed(beaten)}."
    if level := [text for m, text in tested.items() if pairs[best, m]["p"] >= ALPHA]:
        yield f"Its lead over {listed(level)} could be chance, with this much testing."
    guess = data.run["chance_model"]
    if guess in (best, *others) and not any(
        b == guess and row["p"] < ALPHA for (_, b), row in pairs.items()
    ):
        yield "No model is clearly better than always naming the commonest class."


def _optimism(data: DatasetResults, protocol: str) -> Iterator[str]:
    if data.run["protocols"][protocol]["shortcuts"]:
        return
    for other in data.protocols[1:]:
        both = [
            m
            for m in data.ranking(protocol)
            if m in data.ranking(other) and m != data.run["chance_model"]
        ]
        if both and (shortcuts := data.run["protocols"][other]["shortcuts"]):
            gains = {
                data.title(m): data.accuracy(other, m) - data.accuracy(protocol, m) for m in both
            }
            changes = listed([f"{100 * gain:+.1f} for {title}" for title, gain in gains.items()])
            yield (
                f"Under the optimistic protocol “{other}”, where {listed(shortcuts)}, accuracy "
                f"changes, in points, by {changes}."
            )


def scores(data: DatasetResults, protocol: str) -> Table:
    formats = {
        "balanced_accuracy": ("Balanced accuracy", "{:.1%}"),
        "top5": ("Top 5", "{:.1%}"),
        "official_score": ("Official score", "{:.3f}"),
        "log_loss": ("Log loss", "{:.3f}"),
        "calibration_error": ("Calibration error", "{:.1%}"),
        "mutual_information": ("Mutual information", "{:.2f} bits"),
    }
    nodes = data.of(protocol, "evaluation")
    shown = {name: each for name, each in formats.items() if all(name in n for n in nodes.values())}
    rows = [
        [
            data.title(model),
            f"{data.accuracy(protocol, model):.1%} ± "
            f"{100 * nodes[model].attrs['accuracy_margin']:.1f}",
            *(text.format(float(nodes[model][name].mean())) for name, (_, text) in shown.items()),
        ]
        for model in data.ranking(protocol)
    ]
    return Table(["Model", "Accuracy", *(title for title, _ in shown.values())], rows)


def pairs(data: DatasetResults, protocol: str) -> Table:
    rows = [
        [
            f"{data.title(better)} over {data.title(worse)}",
            f"{100 * row['difference']:.1f} ± {100 * row['margin']:.1f}",
            p_text(row["p"]),
            f"{np.sum(row['mcnemar_p'] < ALPHA)} of {len(row['mcnemar_p'])} repeats",
        ]
        for (better, worse), row in data.comparisons(protocol).items()
    ]
    return Table(["Pair", "Lead (points)", "t-test, p", "McNemar rejects in"], rows)


def _boxes(
    data: DatasetResults, values_in: Callable[[str], dict[str, np.ndarray]], label: str
) -> Figure | None:
    """A panel for each protocol, a row for each model, a dot for each repeat."""
    shown = {protocol: rows for protocol in data.protocols if (rows := values_in(protocol))}
    if not shown:
        return None
    tallest = max(map(len, shown.values()))
    figure, axes = panels(len(shown), 0.95 + 0.33 * tallest, columns=2, sharex=True)
    for panel, (protocol, rows) in zip(axes, shown.items(), strict=True):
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
