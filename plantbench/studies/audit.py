"""Can this classifier be trusted?

Shortcuts in the data, a model's use of them, and a known truth.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from plantbench.data.dataset import Dataset
from plantbench.engine.task import Task
from plantbench.errors import InputError
from plantbench.steps import audit, evaluate, planted
from plantbench.steps.explanations import with_steps
from plantbench.studies.graph import Graph
from plantbench.studies.recipes.latent import Concepts, Factors
from plantbench.studies.recipes.recipe import Part, Recipe
from plantbench.studies.settings import CrossValidation, JobSettings
from plantbench.studies.study import Study
from plantbench.studies.suspects import off_plant, suspects

FACTOR_SWAPS = 100  # training images that tell a factor of the background from one of the plant
PLANTED_TEST_SHARE, PLANTED_PATH_STEPS = 0.35, 32


class Audit(Study):
    name, reference_model = "audit", "densenet121"
    budgets = ("audit.swapped", "audit.ranked", "planted.rates", "planted.images")

    def __init__(self, settings: JobSettings, datasets: dict[str, Dataset]) -> None:
        if settings.chosen_protocols[settings.protocols[0]].shortcuts:
            raise InputError(
                "An audit's first protocol must be one without shortcuts, like strict."
            )
        models = list(dict.fromkeys([*settings.models, "background"]))
        super().__init__(settings.model_copy(update={"models": models}), datasets)
        self.protocol = settings.protocols[0]
        self.home = f"protocols/{self.protocol}"

    def extras(self, graph: Graph) -> Iterator[Task]:
        s, parts, background = self.s.audit, graph.parts(self.protocol), graph.recipe("background")
        yield graph.task(
            audit.segmentation,
            f"{self.home}/background/segmentation",
            3,
            shape=graph.working_shape,
            **graph.photos(masks=True),
        )
        yield graph.task(
            audit.shortcut_test,
            f"{self.home}/background/shortcut",
            graph.n * s.permutations * 2e-6,
            features=background.features,
            label=graph.label,
            group=graph.group,
            fold=parts[0].fold,
            seeds=list(map(background.seed, parts)),
            permutations=s.permutations,
            alpha=s.alpha,
        )
        for recipe in self.models(graph):
            yield graph.task(
                audit.swap_pictures, "swaps/pictures", swaps=self._swaps(graph, parts[0], True)
            )
            yield self._reliance(graph, recipe)
            yield suspects(graph, self.protocol, recipe, s.ranked)
        yield from (
            self._background_factors(graph, recipe) for recipe in self.models(graph, Factors)
        )
        yield from (recipe.pictures() for recipe in self.models(graph, Concepts))
        for kind, rate in product(
            dict.fromkeys(self.s.planted.artefacts), sorted(set(self.s.planted.rates))
        ):
            yield from self._planted(graph, kind, rate)

    def _swaps(self, graph: Graph, part: Part, held_out: bool) -> Task:
        count = -(-self.s.audit.swapped // graph.n_folds) if held_out else FACTOR_SWAPS
        return graph.task(
            audit.swaps,
            f"swaps/fold{part.test_fold}/{'test' if held_out else 'train'}",
            min(count, graph.n) * 0.04,
            label=graph.label,
            group=graph.group,
            **part.sides,
            held_out=held_out,
            count=count,
            shape=graph.working_shape,
            seed=graph.seed("swaps", part.test_fold),
            **graph.photos(masks=True),
        )

    def _reliance(self, graph: Graph, recipe: Recipe) -> Task:
        parts = graph.parts(self.protocol)
        swaps = [self._swaps(graph, part, True) for part in parts]
        predicted = [
            graph.task(
                audit.on_swaps,
                recipe.name(part, "on_swaps"),
                2 * each.seconds,
                classifier=recipe.classifier(part),
                swaps=each,
            )["predicted"]
            for part, each in zip(parts, swaps, strict=True)
        ]
        return graph.task(
            audit.reliance,
            f"{self.home}/{recipe.model}/reliance",
            swaps=swaps,
            predicted=predicted,
            label=graph.label,
            group=graph.group,
            alpha=self.s.audit.alpha,
        )

    def _background_factors(self, graph: Graph, recipe: Factors) -> Task:
        parts, home = graph.parts(self.protocol), f"{self.home}/{recipe.model}"
        sorted_out = [
            graph.task(
                audit.plant_factors,
                recipe.name(part, "plant_factors"),
                5,
                classifier=recipe.classifier(part),
                swaps=self._swaps(graph, part, False),
                features=recipe.extraction(part)["features"],
            )
            for part in parts
        ]
        refits = [
            recipe.classification(recipe.name(part, "refit"), part, each["features"])
            for part, each in zip(parts, sorted_out, strict=True)
        ]
        return graph.task(
            audit.background_factors,
            f"{home}/background_factors",
            shares=[each["background_share"] for each in sorted_out],
            fitted=[recipe.fit(part)["fitted"] for part in parts],
            before=graph.evaluation(self.protocol, recipe.model),
            after=graph.task(
                evaluate.evaluation,
                f"{home}/refit",
                labels=graph.labels,
                splits=[parts[0].fold],
                folds=[refits],
            ),
        )

    def _planted(self, whole: Graph, kind: str, rate: float) -> Iterator[Task]:
        """The same models on some of the images, with the artefact in this share of one class."""
        s, data, rng = self.s.planted, whole.dataset, np.random.default_rng(whole.seed("planted"))
        names, counts = np.unique(data.labels, return_counts=True)
        target = s.label or str(names[counts.argmax()])
        if target not in whole.classes:
            raise InputError(f"planted.label is {target!r}, which isn't a class of {data.root}.")
        # In turn from each class, so that all are there, and the target has images enough.
        order, turn = rng.permutation(len(data)), np.empty(len(data))
        for name in names:
            rows = order[data.labels[order] == name]
            turn[rows] = np.arange(len(rows)) / (max(1, len(names) / 3) if name == target else 1)
        some = data.subset(np.sort(np.argsort(turn, kind="stable")[: s.images]))
        some = replace(some, samples=[sample._replace(split="") for sample in some.samples])
        members, on = (
            rng.permutation(np.flatnonzero(some.labels == target)),
            np.zeros(len(some), bool),
        )
        on[members[: int(np.ceil(rate * len(members)))]] = True
        artefact = {
            "kind": kind,
            "on": on.tolist(),
            "seeds": rng.integers(2**31, size=len(on)).tolist(),
        }

        single = {"cv": CrossValidation(test_share=PLANTED_TEST_SHARE), "shuffle_labels": False}
        settings, name = self.s.model_copy(update=single), f"{kind}_{100 * rate:g}"
        graph = Graph(settings, some, f"{whole.name}/planted/{name}", self.recipes, artefact)
        (part,), methods = (
            graph.parts(self.protocol),
            with_steps(self.s.explain.options(), PLANTED_PATH_STEPS),
        )
        for recipe in self.models(graph):
            yield whole.task(
                planted.leaning,
                f"{self.home}/{recipe.model}/planted/{name}",
                5 + len(some) * 0.02,
                classifier=recipe.classifier(part),
                predicted=recipe.fit(part)["predicted"],
                off_plant=off_plant(graph, part, recipe, len(some)),
                target=graph.classes.index(target),
                label=graph.label,
                group=graph.group,
                fold=part.fold,
                methods=methods,
                explained=s.explained,
                **graph.photos(masks=True),
            )
