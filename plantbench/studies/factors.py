"""Wöber et al. 2021: factors that can be shown beforehand, against a CNN explained afterwards."""

from collections.abc import Iterator
from typing import Any

from plantbench.engine.task import Task
from plantbench.steps import cnn, explain
from plantbench.studies.graph import Graph
from plantbench.studies.published import recognise
from plantbench.studies.recipes.catalogue import RECIPES
from plantbench.studies.recipes.latent import GPLVM, Autoencoder, Concepts, PixelFactors
from plantbench.studies.recipes.own import Own
from plantbench.studies.recipes.vgg import TRUNK_SECONDS, VGG16
from plantbench.studies.study import Study
from plantbench.studies.suspects import suspects

OWN_EXPLAINED = 100  # images


class Factors(Study):
    name, paper, reference_model = "factors", "woeber2021", "vgg16"
    budgets = ("cv.repeats", "saliency.permutations")
    recipes = RECIPES | {"vgg16": VGG16}

    def extras(self, graph: Graph) -> Iterator[Task]:
        for recipe in self.models(graph, GPLVM) + self.models(graph, Autoencoder):
            yield from recipe.searches
            for protocol in graph.protocols:
                yield from self._factors(graph, protocol, recipe)
        for recipe in self.models(graph, VGG16):
            yield from self._decisions(graph, self.s.protocols[0], recipe)
        yield from (recipe.pictures() for recipe in self.models(graph, Concepts))
        for recipe in self.models(graph, Own):
            yield suspects(graph, self.protocol, recipe, OWN_EXPLAINED)

    def describe(self, graph: Graph) -> dict[str, Any]:
        published = None if self.s.shuffle_labels else recognise(graph.dataset)
        return super().describe(graph) | {"published": published and published._asdict()}

    def _significance(self, graph: Graph, maps: Task) -> Task:
        permutations = self.s.saliency.permutations
        return explain.significance.task(
            f"{maps.name}_test",
            0.5 + permutations * 5e-5,
            maps=maps["maps"],
            permutations=permutations,
            seed=graph.seed("saliency"),
        )

    def _factors(self, graph: Graph, protocol: str, recipe: PixelFactors) -> list[Task]:
        factors = graph.task(
            explain.selected_factors,
            f"protocols/{protocol}/{recipe.model}/factors",
            **{field: recipe.searches[-1][field] for field in ("features", "relevance", "maps")},
            label=graph.label,
            selection=recipe.selection(graph.protocols[protocol]),
        )
        return [factors, self._significance(graph, factors)]

    def _decisions(self, graph: Graph, protocol: str, recipe: VGG16) -> list[Task]:
        maps = graph.task(
            cnn.lrp,
            f"protocols/{protocol}/{recipe.model}/lrp",
            recipe.seconds(TRUNK_SECONDS * self.s.networks.width**2),
            pixels=graph.pixels["pixels"],
            backbone=recipe.backbone,
            folds=graph.folds(protocol, recipe.model),
            evaluation=graph.evaluation(protocol, recipe.model),
        )
        photographs = explain.photographs.task(
            f"{maps.name}_images",
            1,
            index=maps["index"],
            maps=maps["maps"],
            **graph.photos(masks=True),
        )
        return [maps, self._significance(graph, maps), photographs]
