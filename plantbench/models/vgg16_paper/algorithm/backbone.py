"""Which VGG16: its weights, its width and its input."""

from plantbench.backends.weights import Weights
from plantbench.plumbing.record import Record


class Backbone(Record):
    weights: Weights
    width: float  # share of VGG16's channels; below 1 only with random weights
    size: int  # side of the input

    def channels(self, full: int) -> int:
        return max(1, round(full * self.width))
