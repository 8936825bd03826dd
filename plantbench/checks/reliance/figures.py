"""Examples of the swapped backgrounds."""

from matplotlib.figure import Figure

from plantbench.checks.reliance.steps import VARIANTS, SwapPictures
from plantbench.report.drawing import grid


def examples(found: SwapPictures) -> Figure:
    figure, axes = grid(2, 8, 0.2)
    _, count, *_ = found.picture.shape
    for example, row in enumerate(axes.reshape(-1, len(VARIANTS))[:count]):
        for panel, pictures, title in zip(row, found.picture, VARIANTS, strict=True):
            panel.imshow(pictures[example])
            panel.set_title(title, size=7)
    return figure
