"""The first paper's galleries of a network's decisions, with their significant pixels."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from plantbench.report.drawing import grid, heat_map, outline, significant
from plantbench.report.results import DatasetResults

SHOWN = 6  # images in a gallery
LEAST_PLANT = 0.1  # of the image; with less, there is no plant for relevance to lie on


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
                judged = order[(right & (chance > LEAST_PLANT) & (chance < 0.9))[order]]
                suspicious = judged[share[judged] <= chance[judged]][::-1]
                return cls(protocol, model, maps, test, images, judged, suspicious)
        return None


def findings(data: DatasetResults) -> Iterator[str]:
    if (found := Decisions.find(data)) is None or not len(found.judged):
        return
    share, chance = (
        found.images[name].values[found.judged].mean()
        for name in ("on_plant", "on_plant_by_chance")
    )
    count = f"{len(found.judged)} rightly labelled images that show a plant"
    yield (
        f"In its best fold, {data.title(found.model)} put {share:.0%} of its relevance on or "
        f"beside the plants, where chance would put {chance:.0%}. "
        + (
            f"In {len(found.suspicious)} of {count} it did no better than chance: look at those."
            if len(found.suspicious)
            else f"It did better than chance in all {count}."
        )
    )


def _decision_rows(data: DatasetResults, found: Decisions, chosen: list[int]) -> Figure | None:
    if not chosen:
        return None
    figure, axes = grid(-(-len(chosen) // 2), 6, 0.25)
    for (photograph, heat, tested), i in zip(axes.reshape(-1, 3), chosen, strict=False):
        photograph.imshow(found.images.picture.values[i])
        label = str(data.labels["class"].values[found.maps.predicted.values[i]])
        photograph.set_title(f"{label[:14]} (image {found.maps['index'].values[i]})", size=8)
        heat_map(heat, found.maps.maps.values[i])
        outline(heat, found.images.plant.values[i])
        share, chance = found.images.on_plant.values[i], found.images.on_plant_by_chance.values[i]
        heat.set_title(f"{share:.0%} on plant (chance {chance:.0%})", size=7)
        significant(tested, found.test, i, data.run["settings"]["saliency"]["alpha_lrp"])
        tested.set_title("significant pixels", size=7)
    return figure


def on_plant(data: DatasetResults, found: Decisions) -> Figure | None:
    good, predicted = found.judged[: len(found.judged) // 2], found.maps.predicted.values
    # The best of each class, then the second best of each, and so on.
    rank_in_class = [
        np.sum(predicted[good[:place]] == predicted[i]) for place, i in enumerate(good)
    ]
    return _decision_rows(data, found, list(good[np.argsort(rank_in_class, kind="stable")][:SHOWN]))


def off_plant(data: DatasetResults, found: Decisions) -> Figure | None:
    return _decision_rows(data, found, list(found.judged[len(found.judged) // 2 :][::-1][:SHOWN]))
