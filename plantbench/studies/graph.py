"""The tasks that every study has for a data set: images, splits, fits, scores and comparisons."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np

from plantbench.data.dataset import Dataset
from plantbench.data.preprocess import shape_like
from plantbench.engine.task import Task, Unkeyed, seed_for
from plantbench.steps import data, evaluate
from plantbench.studies.recipes.recipe import Part, Recipe
from plantbench.studies.settings import PROTOCOLS, JobSettings

SHARD = 256  # images
USUAL_FOLDS = 5
DECODING_SECONDS = 0.003


def fold_count(settings: JobSettings, dataset: Dataset) -> int:
    """1 is a single split: the data set's own, or else one with `cv.test_share`."""
    return settings.cv.folds or (1 if dataset.has_split or settings.cv.test_share else USUAL_FOLDS)


class Graph:
    """`recipes` are by model.

    An `artefact` has a `kind`, the images' `longest` side, and `on` and `seeds` for each image.
    """

    def __init__(
        self,
        settings: JobSettings,
        dataset: Dataset,
        name: str,
        recipes: dict[str, Callable[..., Recipe]],
        artefact: dict[str, Any] | None = None,
    ) -> None:
        self.s, self.dataset, self.name, self.artefact = settings, dataset, name, artefact
        self.n, self.n_folds = len(dataset), fold_count(settings, dataset)
        self.classes: list[str] = np.unique(dataset.labels).tolist()
        self.seed, self.protocols = partial(seed_for, settings.seed), settings.chosen_protocols
        self.recipes = recipes
        self._tasks: dict[str, Task] = {}
        self.recipe: Callable[[str], Any] = cache(
            lambda model: recipes.get(model, recipes["*"])(self, model)
        )
        self.parts, self.folds = cache(self._parts), cache(self._folds)

        copy_of = None
        if settings.duplicates == "near":
            copy_of = self.task(data.duplicates, "duplicates", self.n * 0.002, **self._source())[
                "copy_of"
            ]
        self.labels = self.task(
            data.labels,
            "labels",
            copy_of=copy_of,
            shuffle_seed=self.seed("shuffle labels") if settings.shuffle_labels else None,
            **self._source(which="label_hash"),
        )
        self.label, self.group = self.labels["label"], self.labels["group"]

    def task(self, step: Any, name: str, seconds: float = 0.1, /, **arguments: Any) -> Task:
        """The data set's task of this name. Asked for again, it is the same one."""
        if name not in self._tasks:
            self._tasks[name] = step.task(f"{self.name}/{name}", seconds, **arguments)
        return self._tasks[name]

    def results(self) -> Iterator[Task]:
        """The tasks whose outputs go into results.zarr. All others are what these need."""
        yield self.labels
        for protocol in self.protocols:
            yield from (self.evaluation(protocol, model) for model in self.s.models)
            yield from (
                self._comparison(protocol, *pair) for pair in combinations(self.s.models, 2)
            )

    # Images

    def _source(
        self, index: Sequence[int] | None = None, which: str = "image_hash"
    ) -> dict[str, Any]:
        chosen = self.dataset if index is None else self.dataset.subset(index)
        source = {"root": str(chosen.root), "samples": chosen.samples, "hash": which}
        return {
            "source": Unkeyed(source),
            "data_hash": getattr(chosen, which),
            "depth": chosen.depth,
        }

    def photos(self, index: Sequence[int] | None = None, masks: bool = False) -> dict[str, Any]:
        """A step's arguments for reading these images, or all of them."""
        if self.artefact is None:
            return self._source(index, "image_and_mask_hash" if masks else "image_hash")
        rows = range(self.n) if index is None else index
        artefact = self.artefact | {
            key: [self.artefact[key][i] for i in rows] for key in ("on", "seeds")
        }
        return {**self._source(index, "image_and_mask_hash"), "artefact": artefact}

    @cached_property
    def shards(self) -> list[list[int]]:
        """Photographs are dealt out in turn, so that each shard mixes the classes."""
        count = 2 * -(-self.n // (2 * SHARD))  # even, for a laptop's two workers
        turn = {
            file: i % count for i, file in enumerate(dict.fromkeys(self.dataset.column("file")))
        }
        shard = np.array([turn[file] for file in self.dataset.column("file")])
        return [np.flatnonzero(shard == each).tolist() for each in np.unique(shard)]

    @cached_property
    def typical_size(self) -> np.ndarray:
        """Width and height."""
        return np.median(self.dataset.sizes(range(0, self.n, -(-self.n // 64))), axis=0)

    def shape(self, size: int, multiple: int = 32) -> list[int]:
        """About size² pixels: square if images are padded, and else shaped like the typical one."""
        aspect = 1 if self.s.images.pad else self.typical_size[0] / self.typical_size[1]
        return shape_like(aspect, size, multiple)

    @cached_property
    def working_shape(self) -> list[int]:
        """At which plants are cut out of their backgrounds."""
        side = int(np.clip(np.sqrt(self.typical_size.prod()), 32, 256))
        return shape_like(self.typical_size[0] / self.typical_size[1], side, 1)

    def images(self, shape: list[int]) -> list[Task]:
        return [
            self._tasks.get(name := f"images/{shape[0]}x{shape[1]}/{number}")
            or self.task(
                data.images,
                name,
                len(index) * DECODING_SECONDS,
                index=index,
                shape=shape,
                pad=self.s.images.pad,
                **self.photos(index),
            )
            for number, index in enumerate(self.shards)
        ]

    @cached_property
    def pixels(self) -> Task:
        """The first paper's small images, all in one array."""
        options = self.s.images.model_dump(include={"size", "colour"})
        return self.task(
            data.pixels, "pixels", self.n * DECODING_SECONDS, **options, **self.photos()
        )

    # Cross-validation

    def split(self, ungrouped: bool, repeat: int) -> Task:
        name = f"splits/{'shuffled' if ungrouped else 'grouped'}/{repeat}"
        group, seed = None if ungrouped else self.group, self.seed("split", repeat)
        if self.n_folds > 1:
            return self.task(
                data.split, name, label=self.label, group=group, folds=self.n_folds, seed=seed
            )
        if self.dataset.has_split:
            return self.task(
                data.own_split,
                name,
                split=self.labels["split"],
                leaks=not ungrouped and self.labels["leaks"],
            )
        share = self.s.cv.test_share
        return self.task(
            data.single_split, name, label=self.label, group=group, share=share, seed=seed
        )

    def _parts(self, protocol: str, repeat: int = 0) -> list[Part]:
        rules = self.protocols[protocol]
        fold = self.split(rules.ungrouped_folds, repeat)["fold"]
        return [
            Part(f"protocols/{protocol}/{{}}/repeat{repeat}/fold{k}", rules, fold, k, (repeat, k))
            for k in range(self.n_folds)
        ]

    @cached_property
    def everything(self) -> Part:
        """For a fit to all the images."""
        rules = PROTOCOLS["strict"].model_copy(update={"engine": "python"})
        fold = self.task(data.no_split, "splits/none", label=self.label)["fold"]
        return Part("final/{}", rules, fold, 0, ("final",))

    def _folds(self, protocol: str, model: str) -> list[list[Task]]:
        fit = self.recipe(model).fit
        return [list(map(fit, self.parts(protocol, repeat))) for repeat in range(self.s.cv.repeats)]

    def evaluation(self, protocol: str, model: str) -> Task:
        return self.task(
            evaluate.evaluation,
            f"protocols/{protocol}/{model}/evaluation",
            labels=self.labels,
            splits=[self.parts(protocol, repeat)[0].fold for repeat in range(self.s.cv.repeats)],
            folds=self.folds(protocol, model),
        )

    def _comparison(self, protocol: str, a: str, b: str) -> Task:
        return self.task(
            evaluate.comparison,
            f"protocols/{protocol}/{a}/against/{b}",
            label=self.label,
            group=self.group,
            a=self.evaluation(protocol, a),
            b=self.evaluation(protocol, b),
            engine=self.protocols[protocol].engine,
        )

    def confusions(self, protocol: str, model: str) -> Task:
        return self.task(
            evaluate.confusions,
            f"protocols/{protocol}/{model}/confusions",
            label=self.label,
            evaluation=self.evaluation(protocol, model),
            pad=self.s.images.pad,
            **self.photos(),
        )
