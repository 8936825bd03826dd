"""The concepts, each by its best patches, and decisions split into their shares."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from plantbench.report.drawing import GREEN, ORANGE, WIDTH
from plantbench.report.results import DatasetResults

SHOWN_SHARES = 6


def pictures(data: DatasetResults) -> xr.Dataset | None:
    return data.nodes.get("models/concepts/pictures")


def gallery(data: DatasetResults, node: xr.Dataset) -> Figure:
    order = np.argsort(-np.ptp(node.weight.values, axis=1))
    rows = -(-len(order) // 3)
    figure = Figure((WIDTH, rows * 0.72), layout="constrained")
    axes = figure.subplots(rows, 3, squeeze=False)
    for panel in axes.flat:
        panel.set_axis_off()
    for panel, one in zip(axes.flat, (node.isel(concept=c) for c in order), strict=False):
        firing = one.firing.values[..., None] / max(float(one.firing.max()), 1e-30)
        strip = [one.picture.values * (0.3 + 1.1 * firing.clip(0, 1)), *one.patch.values]
        panel.imshow(
            np.hstack([np.pad(s, ((0, 0), (0, 3), (0, 0)), constant_values=255) for s in strip])
            .clip(0, 255)
            .astype(np.uint8)
        )
        favoured = int(one.weight.values.argmax())
        panel.set_title(
            f"C{int(one.concept)}: for {data.short(favoured)}, weight "
            f"{float(np.ptp(one.weight.values)):.2f}",
            size=7,
            loc="left",
            pad=2,
        )
    return figure


def shares(data: DatasetResults, node: xr.Dataset) -> Figure:
    count = node.sizes["decision"]
    figure = Figure((WIDTH, 1.7 * -(-count // 2)), layout="constrained")
    axes = figure.subplots(-(-count // 2), 4, squeeze=False, width_ratios=[1, 2, 1, 2]).reshape(
        -1, 2
    )
    for panel in (*axes[:, 0], *axes[count:, 1]):
        panel.set_axis_off()
    for (photograph, bars), one in zip(
        axes, (node.isel(decision=d) for d in range(count)), strict=False
    ):
        photograph.imshow(one.decided_picture)
        top, rest = np.split(np.argsort(-np.abs(one.share.values)), [SHOWN_SHARES])
        values = [*one.share.values[top], one.share.values[rest].sum(), float(one.bias)]
        names = [*(f"C{c}" for c in node.concept.values[top]), "others", "bias"]
        bars.barh(names, values, color=[GREEN if value > 0 else ORANGE for value in values])
        bars.invert_yaxis()
        bars.tick_params(labelsize=7)
        bars.set_title(f"{data.short(int(one.winner))} over {data.short(int(one.second))}", size=8)
    return figure
