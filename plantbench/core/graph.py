"""One data set's tasks, and those among them that all models share: labels, images and splits."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from plantbench.backends import plant_finder
from plantbench.backends.weights import Weights, is_offered
from plantbench.core import labels, pixels, plants, shards, split
from plantbench.core.labels import LabelFiles, Labels, Truth
from plantbench.core.pixels import Pixels
from plantbench.core.plants import Plants
from plantbench.core.settings import PROTOCOLS, JobSettings, Protocol
from plantbench.core.shards import Shard
from plantbench.core.split import Folds, Split
from plantbench.core.view import Transform, View
from plantbench.data.dataset import Dataset
from plantbench.data.preprocess import shape_like
from plantbench.engine.digest import seed_for
from plantbench.engine.result import Result
from plantbench.engine.task import Step, Task

SHARD = 256  # images
SIZED = 64  # images, at most, that tell the typical size
DECODING_SECONDS, COPY_SECONDS, FINDING_SECONDS = 0.003, 0.02, 0.07


def fold_count(job: JobSettings, dataset: Dataset) -> int:
    """1 is a single split: the data set's own, or else one with `cv.test_share`."""
    if job.cv.folds:
        return job.cv.folds
    return 1 if dataset.has_split or job.cv.test_share else job.cv.usual_folds


def _require_step(step: Step[..., Result]) -> None:
    if not isinstance(step, Step):
        raise TypeError(f"{step.__name__} needs @step above it")


def place_of(step: Step[..., Result]) -> str:
    _require_step(step)
    if not step.returns.place:
        raise TypeError(f"{step.returns.__name__} needs a `place`, to be published")
    return step.returns.place


class Fold(NamedTuple):
    """A split, with the rules by which models are fitted to it and the place of their tasks."""

    split: Split
    rules: Protocol
    home: str  # with {} for the model
    coordinates: tuple[str | int, ...]  # for seeds; not the protocol, so equal splits share fits

    def path(self, model: str, *below: str) -> str:
        return "/".join([self.home.format(model), *below])


class Graph:
    def __init__(
        self, job: JobSettings, dataset: Dataset, name: str, transforms: Sequence[Transform] = ()
    ) -> None:
        """Every model and check sees the images through the `transforms`."""
        self.job, self.dataset, self.name, self.transforms = job, dataset, name, transforms
        self.n_images, self.n_folds = len(dataset), fold_count(job, dataset)
        self.classes = dataset.classes
        self.protocols, self.main_protocol = job.chosen_protocols, job.main_protocol
        self.pretrained: set[str] = set()  # the networks whose weights its own tasks need
        self._tasks: dict[str, Task[Result]] = {}
        self._images: dict[tuple[int, int], list[Shard]] = {}

    def task[**P, R: Result](
        self, step: Step[P, R], path: str, seconds: float = 0.1
    ) -> Callable[P, Task[R]]:
        """As `Step.task`, below the data set's name. The same call again gives the same task."""
        _require_step(step)

        def make(*positional: P.args, **named: P.kwargs) -> Task[R]:
            new = step.task(f"{self.name}/{path}", seconds)(*positional, **named)
            known = self._tasks.setdefault(path, new)
            if known.step != step or known.arguments != new.arguments:
                raise ValueError(f"two different tasks are named {new.name}")
            return cast(Task[R], known)

        return make

    def finding[**P, R: Result](
        self, step: Step[P, R], seconds: float = 0.1
    ) -> Callable[P, Task[R]]:
        """A task about the data set, whose result the report gets from `one`."""
        return self.task(step, place_of(step), seconds)

    def seed(self, *coordinates: str | int) -> int:
        return seed_for(self.job.seed, *coordinates)

    # Labels

    @cached_property
    def labels(self) -> Task[Labels]:
        copies = None
        if self.job.duplicates == "near":
            search = self.task(labels.duplicates, "duplicates", self.n_images * COPY_SECONDS)
            copies = search(View.of(self.dataset)).result
        shuffle_seed = self.seed("shuffle labels") if self.job.shuffle_labels else None
        return self.finding(labels.labels)(LabelFiles.of(self.dataset), copies, shuffle_seed)

    @cached_property
    def truth(self) -> Truth:
        return Truth(self.labels.result.label, self.labels.result.group)

    # Images

    @cached_property
    def view(self) -> View:
        return View.of(self.dataset).transformed(*self.transforms)

    @cached_property
    def shard_views(self) -> list[View]:
        """Photographs are dealt out in turn, so that each shard mixes the classes."""
        count = 2 * math.ceil(self.n_images / (2 * SHARD))  # even, for a laptop's two workers
        files = self.dataset.column("file")
        turn = {file: place % count for place, file in enumerate(dict.fromkeys(files))}
        shard = np.array([turn[file] for file in files])
        rows = [np.flatnonzero(shard == each).tolist() for each in np.unique(shard)]
        return [View.of(self.dataset, each).transformed(*self.transforms) for each in rows]

    @cached_property
    def shard_sizes(self) -> list[int]:
        return [len(view.index) for view in self.shard_views]

    @cached_property
    def typical_size(self) -> tuple[float, float]:
        """Width and height."""
        some = range(0, self.n_images, math.ceil(self.n_images / SIZED))
        width, height = np.median(self.dataset.sizes(some), axis=0)
        return float(width), float(height)

    def shape(self, size: int, multiple: int = 32) -> tuple[int, int]:
        """About size² pixels: square if images are padded, and else shaped like the typical one."""
        if self.job.images.pad:
            return shape_like(1, size, multiple)
        width, height = self.typical_size
        return shape_like(width / height, size, multiple)

    @cached_property
    def working_shape(self) -> tuple[int, int]:
        """At which plants are cut out of their backgrounds."""
        width, height = self.typical_size
        side = int(np.clip(np.sqrt(width * height), 32, 256))
        return shape_like(width / height, side, 1)

    def images(self, shape: tuple[int, int]) -> list[Shard]:
        """All the images at this shape."""
        if shape not in self._images:
            self._images[shape] = []
            for number, view in enumerate(self.shard_views):
                path = f"images/{shape[0]}x{shape[1]}/{number}"
                decode = self.task(shards.images, path, len(view.index) * DECODING_SECONDS)
                self._images[shape].append(decode(view, shape, self.job.images.pad).result)
        return self._images[shape]

    @cached_property
    def pixels(self) -> Pixels:
        decode = self.task(pixels.pixels, "pixels", self.n_images * DECODING_SECONDS)
        return decode(self.view, self.job.images.size, self.job.images.colour).result

    # Plants

    @cached_property
    def backbone(self) -> Weights | None:
        """Which finds plants, look-alikes and strangers, unless colour alone does."""
        network, source = plant_finder.NETWORK, self.job.networks.weights
        if self.job.look_with == "colour" or not is_offered(network, source):
            return None
        self.pretrained.add(network)
        return Weights.of(network, source)

    @cached_property
    def plants(self) -> Plants:
        found = []
        for number, view in enumerate(self.shard_views):
            task = self.task(plants.plants, f"plants/{number}", len(view.index) * FINDING_SECONDS)
            found.append(task(view, self.working_shape, self.backbone).result)
        return Plants(self.working_shape, found)

    # Splits

    @property
    def has_own_split(self) -> bool:
        """Whether the data set's own is in use. No fit may then train on its test images."""
        return self.n_folds == 1 and self.dataset.has_split

    def splitting(
        self, path: str, group: np.ndarray | None, leaks: np.ndarray | None, repeat: int = 0
    ) -> Task[Folds]:
        """As the job splits, but by these groups. `leaks` are left out of an own split."""
        known, seed = self.labels.result, self.seed("split", repeat)
        if self.n_folds > 1:
            return self.task(split.split, path)(known.label, group, self.n_folds, seed)
        if self.dataset.has_split:
            return self.task(split.own_split, path)(known.split, leaks)
        share = self.job.cv.test_share or 0
        return self.task(split.single_split, path)(known.label, group, share, seed)

    def _splitting(self, ungrouped: bool, repeat: int) -> Task[Folds]:
        if ungrouped:
            return self.splitting(f"splits/shuffled/{repeat}", None, None, repeat)
        known = self.labels.result
        return self.splitting(f"splits/grouped/{repeat}", known.group, known.leaks, repeat)

    @cached_property
    def own_split(self) -> Split | None:
        """The data set's, if it is in use, less the training images that would leak."""
        if not self.has_own_split:
            return None
        made = self._splitting(ungrouped=False, repeat=0).result
        return Split(made.train[0], made.test[0])

    def folds(self, protocol: str | None = None, repeat: int = 0) -> list[Fold]:
        """By default those of the main protocol's first repeat."""
        protocol = protocol or self.main_protocol
        rules = self.protocols[protocol]
        splitting = self._splitting(rules.ungrouped_folds, repeat)
        return self.folds_of(splitting, self.n_folds, protocol, rules, repeat)

    def folds_of(
        self,
        splitting: Task[Folds],
        count: int,
        name: str,
        rules: Protocol = PROTOCOLS["strict"],
        repeat: int = 0,
    ) -> list[Fold]:
        """From any task that makes so many folds. Their fits lie below protocols/NAME."""
        made = splitting.result
        return [
            Fold(
                Split(made.train[number], made.test[number]),
                rules,
                f"protocols/{name}/{{}}/repeat{repeat}/fold{number}",
                (repeat, number),
            )
            for number in range(count)
        ]

    @cached_property
    def everything(self) -> Fold:
        """For a fit to all the images."""
        made = self.task(split.no_split, "splits/none")(self.n_images).result
        return Fold(Split(made.train[0], made.test[0]), PROTOCOLS["strict"], "final/{}", ("final",))

    @property
    def all_but_own_test(self) -> Fold:
        """For a fit that is only shown, or that chooses a size without labels."""
        if not self.own_split:
            return self.everything
        return Fold(self.own_split, PROTOCOLS["strict"], "shown/{}", ("shown",))
