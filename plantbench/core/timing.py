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

    @property
    def seconds_per_image(self) -> float:
        return self.measures["seconds_per_image"]


@gpu_step
def classifying_time(predictor: Predictor, view: View, test: np.ndarray) -> ClassifyingTime:
    """From decoded images to labels. A measurement, so the one result that varies between runs."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(test))[:TIMED_IMAGES]
    images = [view.image(i) for i in rows]
    predictor.predict(images[:1])  # loads and traces
    start = time.perf_counter()
    predictor.predict(images)
    seconds = time.perf_counter() - start
    measures = {
        "seconds_per_image": seconds / len(images),
        "weights": predictor.n_weights() or np.nan,
    }
    return ClassifyingTime(measures=measures)
