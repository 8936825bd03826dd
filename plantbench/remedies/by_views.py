"""The remedy for a linear model of frozen features: it learns from other views of each plant."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Self

import numpy as np

from plantbench.core.frozen import (
    DiscriminantHead,
    Extractor,
    Frozen,
    vectors,
)
from plantbench.core.graph import Fold, Graph
from plantbench.core.labels import Truth
from plantbench.core.plants import Plants
from plantbench.core.predictor import Predictions
from plantbench.core.results import DatasetResults
from plantbench.core.settings import JobSettings
from plantbench.core.shards import Shard
from plantbench.core.view import View
from plantbench.core.words import Citation
from plantbench.data.columns import values_of
from plantbench.data.dataset import LARGEST_INPUT, Dataset
from plantbench.data.preprocess import at_most, framed
from plantbench.engine.digest import digest
from plantbench.engine.result import Arrays
from plantbench.engine.task import gpu_step
from plantbench.remedies.diagnosis import diagnosis_of
from plantbench.remedies.remedied import Chosen, Remedied
from plantbench.stats.invariant import Examples, Recipe, fit_invariant

AS_IT_IS, ELSEWHERE, CLOSER, RETAKEN, CLOSER_RETAKEN = EVERY_VIEW = tuple(range(5))
SAME_CAMERA = (AS_IT_IS, ELSEWHERE, CLOSER)
STRENGTH = 24  # fixed, since any loss favours one too weak to undo a real shortcut
AT_ONCE = 16  # images
HEINZE_DEML = Citation(
    "Heinze-Deml and Meinshausen 2021",
    "Heinze-Deml C, Meinshausen N (2021). Conditional variance penalties and domain shift "
    "robustness. Machine Learning 110:303-348.",
)


@gpu_step
def varied(
    view: View, plants: Plants, as_they_are: Shard, extractor: Extractor, pad: bool, seed: int
) -> Shard:
    """(images, views, features). An image with no background is all plant."""
    from plantbench.data.variations import variations

    def views_of(i: int) -> list[np.ndarray]:
        image = at_most(view.image(i), min(LARGEST_INPUT, 2 * max(extractor.shape)))
        plant = np.ones(image.shape[:2], dtype=bool)
        if plants.are_known(view.index[[i]]):
            plant = framed(plants.mask(view.row(i)), plant.shape)
        made = variations(image, plant, np.random.default_rng([seed, view.row(i)]))
        return [framed(each, extractor.shape, pad) for each in made]

    found = []
    for start in range(0, len(view), AT_ONCE):
        images = [each for i in range(len(view))[start : start + AT_ONCE] for each in views_of(i)]
        found.append(vectors(extractor.features(np.array(images))))
    others = np.concatenate(found).reshape(len(view), len(EVERY_VIEW) - 1, -1)
    values = np.concatenate([vectors(as_they_are.values)[:, None], others], axis=1)
    return Shard(index=view.index, values=values.astype(np.float32))


class InvariantHead(DiscriminantHead):
    background: bool
    cues: dict[str, list[float]]
    misleads: np.ndarray
    site: Sequence[int] = field(repr=False)  # for each image

    def inputs(self, values: np.ndarray) -> np.ndarray:
        return values

    def joined_by(self, count: int) -> Self:
        site = [*self.site, *[max(self.site) + 1] * count]
        return replace(self, site=site, misleads=np.pad(self.misleads, (0, count)))

    def _candidates(self) -> tuple[list[Recipe], list[int]]:
        """The recipes, and the views to judge them on: those that lack the shortcut."""
        if self.cues:
            return [Recipe(EVERY_VIEW, STRENGTH)], [RETAKEN]
        if self.background:
            recipes = [Recipe(SAME_CAMERA, STRENGTH), Recipe(EVERY_VIEW, STRENGTH)]
            return recipes, [ELSEWHERE, RETAKEN]
        return [Recipe((AS_IT_IS,), 0)], [AS_IT_IS]

    def fit_with_choices(
        self, x: np.ndarray, truth: Truth, train: np.ndarray, seed: int
    ) -> tuple[Arrays, Mapping[str, object]]:
        site, misleads = np.array(self.site)[train], self.misleads[train]
        known = Examples(x[train], truth.label[train], 2 * site + misleads)
        # Inner folds by site would calibrate it to doubt, and so to name the commonest class.
        group = truth.group[train]
        found, recipe = fit_invariant(known, group, truth.n_classes, seed, *self._candidates())
        done = {
            "other backgrounds and crops": ELSEWHERE in recipe.views,
            "other cameras": RETAKEN in recipe.views,
            "more weight where the shortcut misleads": misleads.any(),
            "balanced sites": len(set(site)) > 1,
        }
        state, remedies = found._asdict(), [words for words in done if done[words]]
        if not remedies:
            state = DiscriminantHead().fit(vectors(x[:, AS_IT_IS]), truth, train, seed)
        chosen = Chosen(background=self.background, cues=list(self.cues), remedies=remedies)
        return state, {"remedy": chosen}

    def decide(self, state: Arrays, x: np.ndarray) -> Predictions:
        return super().decide(state, x[:, AS_IT_IS])


def _sites(data: Dataset, job: JobSettings) -> list[int]:
    """Images with no value count as one more site."""
    if not (column := job.balanced_column):
        return [0] * len(data)
    return np.unique(values_of(data, column), return_inverse=True)[1].tolist()


def sites_hash(data: Dataset, job: JobSettings) -> str:
    return digest(_sites(data, job))


class ByViews(Remedied, Frozen):
    """Once fitted it is a plain linear model, which needs no mask."""

    @cached_property
    def _frozen(self) -> Frozen:
        assert isinstance(self.original, Frozen)
        return self.original

    def extractor(self) -> Extractor:
        return self._frozen.extractor()

    def features_in(self, graph: Graph) -> list[Shard]:
        return self._frozen.features_in(graph)

    def examples_in(self, graph: Graph) -> list[Shard]:
        found, pad, seed = [], self.job.images.pad, self.graph.seed("views")
        for number, own in enumerate(self.features_in(graph)):
            view, path = graph.shard_views[number], f"models/{self.name}/views/{number}"
            task = graph.task(varied, path, len(view.index) * 0.15)
            found.append(task(view, graph.plants, own, self.extractor(), pad, seed).result)
        return found

    @cached_property
    def _site(self) -> list[int]:
        return _sites(self.graph.dataset, self.job)

    def learner(self, fold: Fold) -> InvariantHead:
        found = diagnosis_of(self.graph, fold)
        return InvariantHead(found.background, found.levels, found.misleads, self._site)

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterator[str]:
        yield from super().methods(data, name)
        column = data.job.balanced_column
        sites = (
            f' Within a class, each value of "{column}" counted about the same.' if column else ""
        )
        yield (
            f"“{data.title(name)}” could also learn from four views of each training image, with "
            "made-up backgrounds, crops and cameras, and was penalised for differences between "
            f"them ({HEINZE_DEML}). Tests of the training images and inner folds chose the views. "
            f"If a shortcut was found, images on which it misled got more weight.{sites}"
        )
