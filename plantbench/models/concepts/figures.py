"""The concepts, each by its best patches, and decisions split into their shares."""

import math

import numpy as np
from matplotlib.figure import Figure

from plantbench.core.results import DatasetResults
from plantbench.models.concepts.pictures import ConceptPictures
from plantbench.report.drawing import GREEN, ORANGE, WIDTH

SHOWN_SHARES = 6
GAP = ((0, 0), (0, 3), (0, 0))  # to the right of each picture


def gallery(data: DatasetResults, shown: ConceptPictures) -> Figure:
    weights = np.ptp(shown.weight, axis=1)
    rows = math.ceil(len(weights) / 3)
    figure = Figure((WIDTH, rows * 0.72), layout="constrained")
    axes = figure.subplots(rows, 3, squeeze=False)
    for panel in axes.flat:
        panel.set_axis_off()
    for panel, place in zip(axes.flat, np.argsort(-weights), strict=False):
        firing = shown.firing[place] / max(float(shown.firing[place].max()), 1e-30)
        lit = shown.picture[place] * (0.3 + 1.1 * firing[..., None].clip(0, 1))
        strip = [np.pad(each, GAP, constant_values=255) for each in (lit, *shown.patch[place])]
        panel.imshow(np.hstack(strip).clip(0, 255).astype(np.uint8))
        favoured = data.short(shown.weight[place].argmax())
        title = f"C{shown.concept[place]}: for {favoured}, weight {weights[place]:.2f}"
        panel.set_title(title, size=7, loc="left", pad=2)
    return figure


def shares(data: DatasetResults, shown: ConceptPictures) -> Figure:
    count = len(shown.winner)
    rows = math.ceil(count / 2)
    figure = Figure((WIDTH, 1.7 * rows), layout="constrained")
    pairs = figure.subplots(rows, 4, squeeze=False, width_ratios=[1, 2, 1, 2]).reshape(-1, 2)
    for decision, (photograph, bars) in enumerate(pairs):
        photograph.set_axis_off()
        if decision >= count:
            bars.set_axis_off()
            continue
        photograph.imshow(shown.decided_picture[decision])
        share = shown.share[decision]
        top, rest = np.split(np.argsort(-np.abs(share)), [SHOWN_SHARES])
        values = [*share[top], share[rest].sum(), float(shown.bias[decision])]
        names = [*(f"C{concept}" for concept in shown.concept[top]), "others", "bias"]
        bars.barh(names, values, color=[GREEN if value > 0 else ORANGE for value in values])
        bars.invert_yaxis()
        bars.tick_params(labelsize=7)
        winner, second = data.short(shown.winner[decision]), data.short(shown.second[decision])
        bars.set_title(f"{winner} over {second}", size=8)
    return figure
