"""Nagasubramanian et al. 2020: a network for leaf stress, and which explanations of it to trust."""

from collections.abc import Iterator

from plantbench.engine.task import Task
from plantbench.steps import explanations
from plantbench.studies.graph import Graph
from plantbench.studies.recipes.networks import Network
from plantbench.studies.study import Study

IMAGES_PER_TASK = 20
PASSES = 250  # through the network, roughly, for all the methods on one image


class Stress(Study):
    name, paper, reference_model = "stress", "nagasubramanian2020", "densenet121"
    budgets = ("explain.images", "explain.samples")

    def extras(self, graph: Graph) -> Iterator[Task]:
        protocol = self.protocol
        yield from (graph.confusions(protocol, recipe.model) for recipe in self.models(graph))
        yield from (self._scores(graph, protocol, recipe) for recipe in self.models(graph, Network))

    def _scores(self, graph: Graph, protocol: str, recipe: Network) -> Task:
        s, parts = self.s.explain, graph.parts(protocol)
        each = -(-min(s.images, graph.n) // (IMAGES_PER_TASK * len(parts)))  # tasks in a fold
        count = -(-s.images // (each * len(parts)))
        explained = [
            graph.task(
                explanations.explain,
                recipe.name(part, "explain", str(number)),
                15 + count * PASSES * recipe.image_seconds,
                classifier=recipe.classifier(part),
                predicted=recipe.fit(part)["predicted"],
                label=graph.label,
                **part.sides,
                part=[number, each],
                count=count,
                randomised=-(-s.randomised // (each * len(parts))),
                methods=s.options(),
                seed=graph.seed("explain", *part.coordinates),
                **graph.photos(masks=True),
            )
            for part in parts
            for number in range(each)
        ]
        return graph.task(
            explanations.explanation_scores,
            f"protocols/{protocol}/{recipe.model}/explanations",
            2,
            parts=explained,
            methods=s.methods,
            label=graph.label,
            group=graph.group,
        )
