"""The images on which a model looks away from the plant, and its recurring patterns."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from plantbench.report.drawing import grid, heading, heat_map, outline
from plantbench.report.results import DatasetResults
from plantbench.report.words import Table, percent


def findings(data: DatasetResults) -> Iterator[str]:
    for model, node in data.main("suspects").items():
        yield (
            f"{data.title(model)} puts {float(node.share.mean()):.0%} of "
            "its relevance off the plant, on "
            f"{float(node.chance.mean()):.0%} of the area. In "
            f"{int((node.share > node.chance).sum())} of "
            f"{node.sizes['example']} images relevance is denser there than on the plant."
        )


def ranking(data: DatasetResults, node: xr.Dataset) -> Table:
    files, label = data.labels.file.values, data.labels.label.values
    columns = (
        node[name].values for name in ("index", "predicted", "share", "chance", "fall", "pattern")
    )
    rows = [
        [
            str(files[i]),
            data.classes[label[i]],
            data.classes[named],
            percent(share),
            percent(chance),
            f"{fall:.1f}",
            str(pattern + 1),
        ]
        for i, named, share, chance, fall, pattern in zip(*columns, strict=True)
    ]
    return Table(
        [
            "File",
            "Label",
            "Predicted",
            "Relevance off plant",
            "Area off plant",
            "Fall in log odds",
            "Pattern",
        ],
        rows,
    )


def _pair(photograph: Axes, heat: Axes, node: xr.Dataset, shown: int) -> None:
    plant = node.plant.values[shown]
    photograph.imshow(node.picture.values[shown])
    heat_map(heat, node.maps.values[shown], plant.shape)
    outline(heat, plant)


def worst(data: DatasetResults, node: xr.Dataset) -> Figure:
    figure, axes = grid(-(-node.attrs["worst"] // 4), 8, 0.2)
    for shown, (photograph, heat) in enumerate(axes.reshape(-1, 2)[: node.attrs["worst"]]):
        _pair(photograph, heat, node, shown)
        photograph.set_title(data.short(node.predicted.values[shown], 16), size=7)
        heat.set_title(f"{node.share.values[shown]:.0%} off plant", size=7)
    return figure


def patterns(data: DatasetResults, node: xr.Dataset) -> Figure:
    typical = np.arange(node.attrs["worst"], node.sizes["shown"]).reshape(
        node.sizes["each_pattern"], -1
    )
    figure, axes = grid(len(typical), 1 + 2 * typical.shape[1], 0.25)
    for number, (mean, *rest) in enumerate(axes):
        members = node.pattern.values == number
        named = np.bincount(node.predicted.values[members])
        heat_map(mean, node.pattern_map.values[number])
        title = (
            f"{number + 1}: {members.sum()} images, "
            f"{node.share.values[members].mean():.0%} of relevance "
            f"off the plant; {named.max() / named.sum():.0%} are "
            f"called {data.short(named.argmax())}"
        )
        heading(mean, title)
        for photograph, heat, shown in zip(rest[::2], rest[1::2], typical[number], strict=True):
            _pair(photograph, heat, node, shown)
    return figure
