"""Figures of saliency maps: the paper's figures 8 to 10. Each is None if its results are absent."""

from typing import NamedTuple, Self

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from plantbench.report.charts import GREEN, WIDTH
from plantbench.report.results import DatasetResults

SHOWN = 6  # images in a gallery
MOST_FACTORS = 24
LEAST_PLANT = 0.1  # of the image; with less, there is no plant for relevance to lie on
SIGNIFICANCE = ListedColormap(["#f1f3f2", "#a5d6c2", GREEN])


class Decisions(NamedTuple):
    """The explained test images of a network's best fold."""

    protocol: str
    model: str
    maps: xr.Dataset
    test: xr.Dataset
    images: xr.Dataset
    judged: np.ndarray  # rightly classified and showing a plant; most relevance on it first
    suspicious: np.ndarray  # of those, with no more relevance on it than chance puts; worst first

    @classmethod
    def find(cls, data: DatasetResults) -> Self | None:
        for protocol in data.protocols:
            parts = [data.of(protocol, kind) for kind in ("lrp", "lrp_test", "lrp_images")]
            for model in set.intersection(*map(set, parts)):
                maps, test, images = (part[model] for part in parts)
                share, chance = images.on_plant.values, images.on_plant_by_chance.values
                right = maps.predicted.values == data.labels.label.values[maps["index"].values]
                order = np.argsort(chance - share)
                judged = order[
                    (right & (chance > LEAST_PLANT) & (chance < 0.9) & ~np.isnan(share))[order]
                ]
                suspicious = judged[share[judged] <= chance[judged]][::-1]
                return cls(protocol, model, maps, test, images, judged, suspicious)
        return None


def _grid(rows: int, columns: int, title_height: float) -> tuple[Figure, np.ndarray]:
    figure = Figure((WIDTH, rows * (WIDTH / columns + title_height)), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False)
    for panel in axes.flat:
        panel.set_axis_off()
    return figure, axes


def _heat(axes: Axes, saliency: np.ndarray) -> None:
    # A few extreme pixels would otherwise leave the rest black.
    axes.imshow(saliency, cmap="inferno", vmin=0, vmax=max(np.quantile(saliency, 0.995), 1e-30))


def _significant(axes: Axes, test: xr.Dataset, number: int, alpha: float) -> None:
    single, family = (test[name].values[number] < alpha for name in ("p", "p_adjusted"))
    axes.imshow(
        single.astype(int) + family, cmap=SIGNIFICANCE, vmin=0, vmax=2, interpolation="nearest"
    )


def _decision_rows(data: DatasetResults, found: Decisions, chosen: list[int]) -> Figure | None:
    if not chosen:
        return None
    figure, axes = _grid(-(-len(chosen) // 2), 6, 0.25)
    for (photograph, heat, tested), i in zip(axes.reshape(-1, 3), chosen, strict=False):
        photograph.imshow(found.images.picture.values[i])
        label = str(data.labels["class"].values[found.maps.predicted.values[i]])
        photograph.set_title(f"{label[:14]} (image {found.maps['index'].values[i]})", size=8)
        _heat(heat, found.maps.maps.values[i])
        if np.ptp((plant := found.images.plant.values[i]).astype(int)):
            heat.contour(plant, [0.5], colors="white", linewidths=0.4, alpha=0.7)
        share, chance = found.images.on_plant.values[i], found.images.on_plant_by_chance.values[i]
        heat.set_title(f"{share:.0%} on plant (chance {chance:.0%})", size=7)
        _significant(tested, found.test, i, data.run["settings"]["saliency"]["alpha_lrp"])
        tested.set_title("significant pixels", size=7)
    return figure


def good_decisions(data: DatasetResults) -> Figure | None:
    if (found := Decisions.find(data)) is None:
        return None
    good, predicted = found.judged[: len(found.judged) // 2], found.maps.predicted.values
    # The best of each class, then the second best of each, and so on.
    rank_in_class = [
        np.sum(predicted[good[:place]] == predicted[i]) for place, i in enumerate(good)
    ]
    return _decision_rows(data, found, list(good[np.argsort(rank_in_class, kind="stable")][:SHOWN]))


def suspicious_decisions(data: DatasetResults) -> Figure | None:
    if (found := Decisions.find(data)) is None:
        return None
    return _decision_rows(data, found, list(found.judged[len(found.judged) // 2 :][::-1][:SHOWN]))


def factors(data: DatasetResults, protocol: str, model: str) -> Figure:
    node, test = (data.of(protocol, kind)[model] for kind in ("factors", "factors_test"))
    chosen = np.sort(np.argsort(-np.abs(node.rho.values))[:MOST_FACTORS])
    bands = -(-len(chosen) // 8)
    figure, axes = _grid(2 * bands, 8, 0.1)
    for heat, tested, i in zip(axes[::2].flat, axes[1::2].flat, chosen, strict=False):
        _heat(heat, node.maps.values[i])
        heat.set_title(f"F{node.factor.values[i]}  ρ {node.rho.values[i]:+.2f}", size=8)
        _significant(tested, test, i, data.run["settings"]["saliency"]["alpha_latent"])
    return figure
