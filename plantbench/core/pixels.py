"""The first paper's small images, all in one array."""

from typing import Annotated

import numpy as np

from plantbench.core.view import View
from plantbench.data.preprocess import default_size, model_pixels
from plantbench.engine.result import Result
from plantbench.engine.task import step


class Pixels(Result):
    pixels: Annotated[np.ndarray, "image row column channel"]
    side: int


def small_image(rgb: np.ndarray, side: int, colour: str) -> np.ndarray:
    return model_pixels(rgb, side, colour).astype(np.float32)


@step
def pixels(view: View, size: int | None, colour: str) -> Pixels:
    widths, _ = view.data.sizes(range(len(view))).T
    side = size or default_size(widths)
    return Pixels(pixels=np.array([small_image(image, side, colour) for image in view]), side=side)
