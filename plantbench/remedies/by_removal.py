"""The remedy for any other model: the shortcut is taken out of every image that it is shown."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import tee

import numpy as np

from plantbench.backends.plant_finder import find_plant_by
from plantbench.backends.weights import Weights
from plantbench.checks.acquisition.cues import JPEG, LIGHT, MEASURED, NOISE, SHARPNESS, SIZE
from plantbench.core.graph import Fold, Graph
from plantbench.core.model import Model
from plantbench.core.plants import Plants
from plantbench.core.predictor import Fit, Predictions, Predictor
from plantbench.core.results import DatasetResults
from plantbench.core.view import Photo, Transform
from plantbench.core.words import listed
from plantbench.data import acquisition, backgrounds
from plantbench.data.dataset import LARGEST_INPUT
from plantbench.data.preprocess import at_most, framed
from plantbench.engine.task import Task, step
from plantbench.plumbing.record import Record
from plantbench.remedies.diagnosis import diagnosis_of
from plantbench.remedies.remedied import Chosen, Remedied, choices_of

MOST_NOISE = 6  # levels of 255. Adding more would drown the symptoms


class Removal(Record):
    """As a `Diagnosis` has it."""

    background: bool
    levels: dict[str, list[float]]

    @property
    def needs_plant(self) -> bool:
        return self.background or bool(self.levels.keys() & set(MEASURED))

    def _evened(self, rgb: np.ndarray, plant: np.ndarray) -> np.ndarray:
        levels, clear = self.levels, acquisition.clear_of(plant)
        if SHARPNESS in levels:
            rgb = acquisition.with_sharpness(rgb, plant, levels[SHARPNESS][0])
        if LIGHT in levels:
            rgb = acquisition.with_light(
                rgb, acquisition.light(rgb, clear), np.array(levels[LIGHT])
            )
        if NOISE in levels:
            (wanted,), rng = levels[NOISE], np.random.default_rng(zlib.crc32(rgb.tobytes()))
            if wanted > MOST_NOISE:  # all alike, or the blur would be a cue of its own
                rgb, wanted = acquisition.smoothed(rgb, MOST_NOISE / wanted), MOST_NOISE
            rgb = acquisition.with_noise(rgb, acquisition.noise(rgb, clear), wanted, rng)
        return rgb

    def applied(self, rgb: np.ndarray, plant: np.ndarray | None) -> np.ndarray:
        if not (self.background or self.levels):
            return rgb
        from plantbench.data.variations import without_rim

        rgb = at_most(rgb, LARGEST_INPUT)
        plant = None if plant is None else framed(plant, rgb.shape[:2])
        if plant is not None and plant.any() and not plant.all():
            rgb = self._evened(rgb, plant)
            if self.background:
                rgb = backgrounds.pasted(rgb, without_rim(plant), backgrounds.blank(rgb))
        if SIZE in self.levels:
            rgb = acquisition.with_scale(rgb, np.divide(self.levels[SIZE], rgb.shape[1::-1]))
        return acquisition.with_coarseness(rgb, 0, self.levels.get(JPEG, [0])[0])


class Removed(Transform):
    removal: Removal
    plants: Plants

    def apply(self, photo: Photo, row: int) -> Photo:
        plant = self.plants.mask(row) if self.plants.are_known(np.array([row])) else None
        return photo._replace(image=self.removal.applied(photo.image, plant))


class RemovingPredictor(Predictor):
    original: Predictor
    removal: Removal
    weights: Weights | None  # which find the plant
    shape: tuple[int, int]  # at which the training images' masks were kept

    def _cleaned(self, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        if not self.removal.needs_plant:
            return (self.removal.applied(image, None) for image in images)
        images, again = tee(images)
        plants = (
            x if x is None else framed(x, self.shape) for x in find_plant_by(again, self.weights)
        )
        return map(self.removal.applied, images, plants)

    def predict(self, images: Iterable[np.ndarray]) -> Predictions:
        return self.original.predict(self._cleaned(images))

    def n_weights(self) -> int | None:
        """Unknown if it needs the network that finds the plant too."""
        return None if self.removal.needs_plant and self.weights else self.original.n_weights()

    @cached_property
    def map_method(self) -> str:
        return self.original.map_method

    def maps(self, images: Sequence[np.ndarray], targets: np.ndarray) -> np.ndarray:
        return self.original.maps(list(self._cleaned(images)), targets)


@step
def with_removal(fit: Fit, removal: Removal) -> Fit:
    done = {"background removed": removal.background, "cues evened out": bool(removal.levels)}
    chosen = Chosen(
        background=removal.background,
        cues=list(removal.levels),
        remedies=[words for words in done if done[words]],
    )
    return Fit(
        predicted=fit.predicted,
        probability=fit.probability,
        novelty=fit.novelty,
        fitted={**fit.fitted, "remedy": chosen},
    )


class ByRemoval(Remedied):
    """Where the training images offer no shortcut it is its original, and shares that's tasks."""

    def __init__(self, graph: Graph, name: str) -> None:
        super().__init__(graph, name)
        self._models: dict[str, Model] = {}

    @cached_property
    def _plants(self) -> Plants:
        """As they are found, since new images come with no masks."""
        graph, data = self.graph, self.graph.dataset
        if not any(data.column("mask")):
            return graph.plants
        bare = replace(data, samples=[sample._replace(mask=None) for sample in data.samples])
        return Graph(self.job, bare, f"{graph.name}/models/{self.name}", graph.transforms).plants

    def _removal(self, fold: Fold) -> Removal:
        found = diagnosis_of(self.graph, fold)
        return Removal(found.background, found.levels)

    def _model(self, fold: Fold) -> Model:
        """The original, on the images as this fold's remedy leaves them."""
        if fold.home not in self._models:
            whole, removed = self.graph, Removed(self._removal(fold), self._plants)
            home = f"{whole.name}/{fold.path(self.name, 'cleaned')}"
            graph = Graph(self.job, whole.dataset, home, [*whole.transforms, removed])
            graph.labels = whole.labels
            self._models[fold.home] = self.kind(graph, self.original.name)
        return self._models[fold.home]

    def fit(self, fold: Fold) -> Task[Fit]:
        task = self.graph.task(with_removal, fold.path(self.name))
        return task(self._model(fold).fit(fold).result, self._removal(fold))

    def tested_on(self, other: Graph, fold: Fold) -> Task[Fit]:
        task = other.task(with_removal, fold.path(self.name, "noted"))
        return task(super().tested_on(other, fold).result, self._removal(fold))

    def predictor(self, fold: Fold) -> RemovingPredictor:
        graph, fitted = self.graph, self._model(fold).predictor(fold)
        return RemovingPredictor(fitted, self._removal(fold), graph.backbone, graph.working_shape)

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        yield from super().methods(data, name)
        choices = choices_of(data, name)
        counts = Counter(cue for each in choices for cue in each["cues"])
        done = [f"{cue} was brought to one level (in {count})" for cue, count in counts.items()]
        if count := sum(each["background"] for each in choices):
            done.insert(0, f"the background was made grey (in {count})")
        yield (
            f"The {len(choices)} fits of “{data.title(name)}” each looked for shortcuts in their "
            f"training images, and then {listed(done or ['nothing was changed'])}."
        )
