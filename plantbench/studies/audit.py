"""Can this classifier be trusted? Shortcuts in the data, and each model's use of them."""

from collections.abc import Iterator
from itertools import product

from plantbench.data.dataset import Dataset
from plantbench.engine.task import Task
from plantbench.errors import InputError
from plantbench.steps import audit, evaluate
from plantbench.studies.graph import Graph
from plantbench.studies.planted import planted_trial
from plantbench.studies.recipes.latent import Concepts, Factors
from plantbench.studies.recipes.recipe import Part, Recipe
from plantbench.studies.settings import JobSettings
from plantbench.studies.study import Study
from plantbench.studies.suspects import suspects

FACTOR_SWAPS = 100  # training images that tell a factor of the background from one of the plant


class Audit(Study):
    name, reference_model = "audit", "densenet121"
    budgets = ("audit.swapped", "audit.ranked", "planted.rates", "planted.images")

    def __init__(self, settings: JobSettings, datasets: dict[str, Dataset]) -> None:
        models = list(dict.fromkeys([*settings.models, "background"]))
        super().__init__(settings.model_copy(update={"models": models}), datasets)
        if settings.chosen_protocols[self.protocol].shortcuts:
            raise InputError("An audit needs a protocol without shortcuts, like strict.")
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
        trials = product(dict.fromkeys(self.s.planted.artefacts), sorted(set(self.s.planted.rates)))
        models = [recipe.model for recipe in self.models(graph)]
        for kind, rate in trials:
            yield from planted_trial(graph, self.protocol, models, kind, rate)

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
