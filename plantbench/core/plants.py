"""Where each image's plant is: from the data set's masks, or else as it is found."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Annotated

import numpy as np

from plantbench.backends.plant_finder import find_plant_by
from plantbench.backends.weights import Weights
from plantbench.core.view import View
from plantbench.data.masks import telling
from plantbench.data.preprocess import framed
from plantbench.engine.result import Result
from plantbench.engine.task import gpu_step
from plantbench.plumbing.record import Record

KEPT = 64  # shards in memory


class PlantMasks(Result):
    index: Annotated[np.ndarray, "image"]
    known: Annotated[np.ndarray, "image"]  # whether both a plant and a background were found
    bits: Annotated[np.ndarray, "image byte"]


@gpu_step
def plants(view: View, shape: tuple[int, int], weights: Weights | None) -> PlantMasks:
    """With no `weights`, it goes by colour alone."""
    unmasked = (view.image(i) for i in range(len(view)) if not view.has_mask(i))
    found, known, bits = find_plant_by(unmasked, weights), [], []
    for i in range(len(view)):
        given = view.mask(i)
        plant = next(found) if given is None else telling(given > 0)
        known.append(plant is not None)
        bits.append(np.packbits(np.zeros(shape, bool) if plant is None else framed(plant, shape)))
    return PlantMasks(index=view.index, known=np.array(known), bits=np.array(bits))


class Plants(Record):
    """Of a data set, at one shape."""

    shape: tuple[int, int]
    shards: Sequence[PlantMasks]
    rows: Sequence[int] | None = None  # if it is a sample of the set that the shards are of

    @cached_property
    def _places(self) -> dict[int, tuple[int, int]]:
        """The shard, and the place in it, of each image whose plant is known."""
        places: dict[int, tuple[int, int]] = {}
        for number, shard in enumerate(self.shards):
            known = np.flatnonzero(shard.known)
            places |= {row: (number, i) for row, i in zip(shard.index[known], known, strict=True)}
        if self.rows is None:
            return places
        return {i: places[row] for i, row in enumerate(self.rows) if row in places}

    @cached_property
    def _bits(self) -> Callable[[int], np.ndarray]:
        return lru_cache(KEPT)(lambda number: self.shards[number].bits)

    def are_known(self, rows: np.ndarray) -> np.ndarray:
        return np.array([row in self._places for row in rows], dtype=bool)

    def mask(self, row: int) -> np.ndarray:
        """Of an image whose plant is known."""
        (number, place), (height, width) = self._places[row], self.shape
        bits = np.unpackbits(self._bits(number)[place], count=height * width)
        return bits.reshape(self.shape).astype(bool)

    def photo(self, view: View, i: int) -> tuple[np.ndarray, np.ndarray]:
        """The image stretched to this shape, and its plant."""
        return framed(view.image(i), self.shape), self.mask(view.row(i))
