"""Each image's cues."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from plantbench.core.graph import Graph
from plantbench.core.plants import Plants
from plantbench.core.rows import Rows
from plantbench.core.view import View
from plantbench.data import acquisition
from plantbench.data.dataset import LARGEST_INPUT
from plantbench.data.preprocess import at_most, framed
from plantbench.engine.task import step

SHARPNESS, NOISE, LIGHT = "sharpness", "noise", "exposure and white balance"
SIZE, JPEG, CAMERA, TIME, ALL = "size", "JPEG quality", "camera", "time", "all of these"
MEASURED = (SHARPNESS, NOISE, LIGHT)  # in the pixels. The others are read from the file
IMITABLE = (*MEASURED, SIZE, JPEG)


class Cues(Rows):
    """Those that need a background are NaN where there is none."""

    index: Annotated[np.ndarray, "image"]
    file: Annotated[np.ndarray, "image"]  # which boxes share
    sharpness: Annotated[np.ndarray, "image"]  # of the plant's outline
    plant_sharpness: Annotated[np.ndarray, "image"]
    backdrop_sharpness: Annotated[np.ndarray, "image"]  # NaN too where that is blank
    noise: Annotated[np.ndarray, "image"]  # of the background
    plant_noise: Annotated[np.ndarray, "image"]
    light: Annotated[np.ndarray, "image colour"]  # of the background
    plant_light: Annotated[np.ndarray, "image colour"]
    size: Annotated[np.ndarray, "image side"]  # of the file
    coarseness: Annotated[np.ndarray, "image"]
    camera: Annotated[np.ndarray, "image"]
    day: Annotated[np.ndarray, "image"]

    @property
    def reduction(self) -> np.ndarray:
        """Models get large images reduced, and JPEG's blocks shrink with them."""
        return np.maximum(1, self.size.max(axis=1) / LARGEST_INPUT)

    @property
    def reduced_size(self) -> np.ndarray:
        return self.size / self.reduction[:, None]

    @staticmethod
    def in_order(shards: Sequence["Cues"]) -> "Cues":
        pooled = Cues.joined(shards)
        return pooled.rows(np.argsort(pooled.index).tolist())


@step
def cues(view: View, plants: Plants) -> Cues:
    sharpness, plant_sharpness, backdrop_sharpness = np.full((3, len(view)), np.nan)
    noise, plant_noise = np.full((2, len(view)), np.nan)
    light, plant_light = np.full((2, len(view), 3), np.nan)
    for i in np.flatnonzero(plants.are_known(view.index)).tolist():
        image = at_most(view.image(i), LARGEST_INPUT)
        plant = framed(plants.mask(view.row(i)), image.shape[:2])
        if plant.any() and not plant.all():
            clear, slopes = acquisition.clear_of(plant), acquisition.Slopes.of(image)
            sharpness[i] = slopes.sharpness(slopes.outline(plant))
            noise[i], light[i] = acquisition.noise(image, clear), acquisition.light(image, clear)
            if not acquisition.is_blank(image, clear):
                backdrop_sharpness[i] = slopes.sharpness(clear)
            inside = acquisition.inside(plant)
            plant_sharpness[i] = slopes.sharpness(inside)
            plant_noise[i] = acquisition.noise(image, inside)
            plant_light[i] = acquisition.light(image, plant)
    files = [acquisition.file_cues(view.data.root / each.file) for each in view.data.samples]
    return Cues(
        index=view.index,
        file=np.array(view.data.column("file")),
        sharpness=sharpness,
        plant_sharpness=plant_sharpness,
        backdrop_sharpness=backdrop_sharpness,
        noise=noise,
        plant_noise=plant_noise,
        light=light,
        plant_light=plant_light,
        size=np.array([(each.width, each.height) for each in files]),
        coarseness=np.array([each.coarseness for each in files]),
        camera=np.array([each.camera for each in files]),
        day=np.array([each.day for each in files]),
    )


def cues_of(graph: Graph) -> list[Cues]:
    found = []
    for number, view in enumerate(graph.shard_views):
        measure = graph.task(cues, f"cues/{number}", graph.shard_sizes[number] * 0.015)
        found.append(measure(view, graph.plants).result)
    return found
