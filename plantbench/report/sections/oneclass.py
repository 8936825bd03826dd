"""The third paper's claims, put to the test."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from plantbench.report.drawing import GREEN, MUTED, grid, panels
from plantbench.report.results import DatasetResults
from plantbench.report.words import ALPHA, Table, percent


def _against(data: DatasetResults, model: str, other: str, what: str) -> Iterator[str]:
    for pair, row in data.comparisons(data.protocols[0]).items():
        if set(pair) == {model, other}:
            verb = (
                "makes no clear difference"
                if row["p"] >= ALPHA
                else "helps"
                if pair[0] == model
                else "hurts"
            )
            with_it, without = (data.accuracy(data.protocols[0], each) for each in (model, other))
            yield f"{what} {verb}: {with_it:.1%} with, {without:.1%} without."


def findings(data: DatasetResults) -> Iterator[str]:
    for model in data.main("classes"):
        yield from _against(
            data,
            model,
            f"{model}_error",
            "The Siamese network, in place of the reconstruction error,",
        )
        yield from _against(data, model, f"{model}_flat", "The hierarchy")
        times = {name: m["seconds_per_image"] for name, m in data.measures("time").items()}
        if {model, flat := f"{model}_flat"} <= times.keys():
            yield (
                f"With the hierarchy, it classifies {times[flat] / times[model]:.1f} times as fast."
            )
        if "routing_accuracy" in (routing := data.measures("routing").get(model, {})):
            yield (
                f"{routing['routing_accuracy']:.1%} of the images of known classes reach their own "
                "cluster. If all did, the accuracy would be "
                f"{routing['accuracy_if_routed_perfectly']:.1%}."
            )
    for model, node in data.main("evaluation").items():
        if "unknown_refused" in node:
            yield (
                f"{data.title(model)} tells classes that it never saw "
                "from known ones with an AUROC of "
                f"{float(node.unknown_auroc.mean()):.3f}. It answers “none of the known” for "
                f"{float(node.unknown_refused.mean()):.0%} of those images, and for "
                f"{float(node.known_refused.mean()):.0%} of the others."
            )


def unknown(data: DatasetResults) -> Table | None:
    rows = [
        [
            data.title(model),
            f"{float(node.unknown_auroc.mean()):.3f}",
            *(
                percent(float(node[n].mean()) if n in node else np.nan)
                for n in ("unknown_refused", "known_refused")
            ),
        ]
        for model, node in data.main("evaluation").items()
        if "unknown_auroc" in node and model not in data.run["baselines"]
    ]
    return Table(["Model", "AUROC", "Unknown refused", "Known refused"], rows) if rows else None


def curves(node: xr.Dataset) -> Figure:
    figure, axes = panels(3, 2.5)
    shown = [
        (node.autoencoder_history, 0, "Autoencoders' loss"),
        (node.siamese_history, 0, "Siamese networks' loss"),
        (node.siamese_history, 1, "Siamese networks' accuracy"),
    ]
    for panel, (history, column, title) in zip(axes, shown, strict=True):
        for values, colour, label in zip(
            history.values[..., column::2].T,
            (MUTED, GREEN),
            ("training", "validation"),
            strict=True,
        ):
            epochs = np.arange(1, len(values) + 1)
            (low, middle, high) = np.nanquantile(values, [0.1, 0.5, 0.9], axis=1)
            panel.fill_between(epochs, low, high, color=colour, alpha=0.2, linewidth=0)
            panel.plot(epochs, middle, color=colour, label=label)
        panel.set(xlabel="Epoch", title=title)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes[0].legend()
    return figure


def reconstructions(data: DatasetResults, node: xr.Dataset) -> Figure | None:
    if not (count := node.sizes["example"]):
        return None
    figure, axes = grid(-(-count // 2), 6, 0.25)
    for row, picture, made, by in zip(
        axes.reshape(-1, 3),
        node.picture.values,
        node.reconstruction.values,
        node.by.values,
        strict=False,
    ):
        titles = [data.short(by[0]), "by its own", f"by {data.short(by[1], 18)}"]
        for panel, image, title in zip(row, [picture, *made.clip(0, 1)], titles, strict=True):
            panel.imshow(image)
            panel.set_title(title, size=7)
    return figure
