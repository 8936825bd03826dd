"""How long a fitted model takes to label an image."""

import time

import numpy as np

from plantbench.core.evaluation import Measured
from plantbench.core.predictor import Predictor
from plantbench.core.view import View
from plantbench.engine.task import gpu_step

TIMED_IMAGES = 96


class ClassifyingTime(Measured):
    place = "time"

    seconds: float | None = None  # for an image, unless that is among the measures

    @property
    def seconds_per_image(self) -> float:
        return self.seconds or self.measures["seconds_per_image"]


@gpu_step
def classifying_time(
    predictor: Predictor, view: View, test: np.ndarray, is_a_metric: bool
) -> ClassifyingTime:
    """From decoded images to labels. A measurement, so the one result that varies between runs."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(test))[:TIMED_IMAGES]
    images = [view.image(i) for i in rows]
    predictor.predict(images[:1])  # loads and traces
    start = time.perf_counter()
    predictor.predict(images)
    seconds = (time.perf_counter() - start) / len(images)
    measures = {"weights": predictor.n_weights() or np.nan}
    if is_a_metric:
        return ClassifyingTime(measures=measures | {"seconds_per_image": seconds})
    return ClassifyingTime(measures=measures, seconds=seconds)
