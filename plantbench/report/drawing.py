"""What all figures share."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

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


def panels(
    count: int, height: float, columns: int = 3, sharex: bool = False
) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure((WIDTH, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, sharex=sharex).flat)
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def grid(
    rows: int, columns: int, title_height: float, aspect: float = 1
) -> tuple[Figure, np.ndarray]:
    figure = Figure((WIDTH, rows * (aspect * WIDTH / columns + title_height)), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False)
    for panel in axes.flat:
        panel.set_axis_off()
    return figure, axes


def heat_map(axes: Axes, saliency: np.ndarray, shape: tuple[int, ...] | None = None) -> None:
    height, width = shape or saliency.shape
    # A few extreme pixels would otherwise leave the rest black.
    axes.imshow(
        saliency,
        cmap="inferno",
        vmin=0,
        vmax=max(np.quantile(saliency, 0.995), 1e-30),
        extent=(-0.5, width - 0.5, height - 0.5, -0.5),
    )


def outline(axes: Axes, region: np.ndarray, colour: str = "white") -> None:
    if region.any() and not region.all():
        axes.contour(region, [0.5], colors=colour, linewidths=0.5, alpha=0.8)


def matrix(axes: Axes, values: np.ndarray, rows: list[str], columns: list[str], text: str) -> None:
    """Values from 0 to 1, written in the format `text` where there is room."""
    size = float(np.clip(130 / len(columns), 4, 8))
    axes.imshow(
        values,
        cmap="Greens",
        vmin=0,
        vmax=1,
        interpolation="nearest",
        aspect="equal" if len(rows) == len(columns) else "auto",
    )
    axes.set_xticks(
        range(len(columns)), columns, rotation=50, ha="right", rotation_mode="anchor", size=size
    )
    axes.set_yticks(range(len(rows)), rows, size=size)
    for (row, column), value in np.ndenumerate(values if len(columns) <= 20 else []):
        if abs(value) >= 0.005:
            colour = "white" if value > 0.6 else INK
            axes.text(
                column,
                row,
                text.format(value),
                ha="center",
                va="center",
                size=size - 1,
                color=colour,
            )


def heading(axes: Axes, text: str) -> None:
    """A title that may run on over the panels to its right."""
    axes.set_title(" ", size=7.5)
    axes.text(0, 1.05, text, size=7.5, transform=axes.transAxes, va="bottom", in_layout=False)
