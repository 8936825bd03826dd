"""Scores over the repeats, and with several guesses."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from plantbench.core.evaluation import Evaluation
from plantbench.core.results import DatasetResults
from plantbench.core.words import ALPHA
from plantbench.report.drawing import GREEN, INK, ORANGE, panels

LEAST_P = 1e-16


def _boxes(
    data: DatasetResults, values: dict[str, dict[str, np.ndarray]], label: str
) -> Figure | None:
    """A panel for each protocol, a row for each model, a dot for each repeat."""
    shown = {protocol: rows for protocol, rows in values.items() if rows}
    if not shown:
        return None
    tallest = max(map(len, shown.values()))
    figure, axes = panels(len(shown), 0.95 + 0.33 * tallest, columns=2, sharex=True)
    for panel, (protocol, rows) in zip(axes, shown.items(), strict=True):
        colour = ORANGE if data.leaks(protocol) else GREEN
        for place, dots in enumerate(rows.values()):
            if len(dots) >= 4:
                panel.boxplot(
                    dots,
                    positions=[place],
                    orientation="horizontal",
                    widths=0.6,
                    showfliers=False,
                    manage_ticks=False,
                )
            panel.plot(dots, np.full(len(dots), place), "o", color=colour, alpha=0.65, markersize=5)
        panel.set_yticks(range(len(rows)), map(data.title, rows))
        panel.set(xlabel=label, title=data.protocol_title(protocol), ylim=(len(rows) - 0.4, -0.6))
        panel.tick_params(labelbottom=True)
        panel.grid(axis="x", color="#e8ece9")
    return figure


def by_repeat(data: DatasetResults, metric: str, scale: float, label: str) -> Figure | None:
    values = {}
    for protocol in data.protocols:
        found = data.of(Evaluation, protocol).items()
        values[protocol] = {model: scale * scores.by_repeat(metric) for model, scores in found}
    return _boxes(data, values, label)


def mcnemar(data: DatasetResults) -> Figure | None:
    reference, values = data.reference, dict[str, dict[str, np.ndarray]]()
    for protocol in data.protocols:
        leads, values[protocol] = data.leads(protocol), {}
        for model in data.job.models:
            if lead := leads.get((reference, model)) or leads.get((model, reference)):
                values[protocol][model] = np.log10(np.maximum(lead.mcnemar_p, LEAST_P))
    figure = _boxes(data, values, f"log₁₀ p against {data.title(reference)}")
    for panel in figure.axes if figure else ():
        panel.axvline(np.log10(ALPHA), color=INK, linewidth=1, linestyle="--")
    return figure


def top_k(data: DatasetResults) -> Figure | None:
    found = data.main(Evaluation)
    if all(scores.top5 is None for scores in found.values()):
        return None
    figure, (panel,) = panels(1, 3.2)
    for model in data.ranking(data.protocols[0]):
        top = 100 * found[model].top.mean(axis=0)[: len(data.classes)]
        panel.plot(np.arange(len(top)) + 1, top, "o-", markersize=3, label=data.title(model))
    panel.set(xlabel="Guesses allowed", ylabel="Test images named (%)", ylim=(0, 101))
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure
