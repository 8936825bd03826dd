"""Hamrouni et al. 2021: one model for each species, against its own parts and its rivals."""

from collections.abc import Iterator

from plantbench.engine.task import Task
from plantbench.steps import evaluate, oneclass
from plantbench.studies.graph import Graph
from plantbench.studies.recipes.oneclass import OneClass
from plantbench.studies.study import Study


class Species(Study):
    name, paper, reference_model = "species", "hamrouni2021", "oneclass"

    def extras(self, graph: Graph) -> Iterator[Task]:
        protocol = self.protocol
        part, home = graph.parts(protocol)[0], f"protocols/{protocol}"
        for recipe in self.models(graph):
            yield graph.confusions(protocol, recipe.model)
            if not part.protocol.extract_on_all or not recipe.uses_pixels:
                yield graph.task(
                    evaluate.classifying_time,
                    f"{home}/{recipe.model}/time",
                    10,
                    classifier=recipe.classifier(part),
                    **part.sides,
                    **graph.photos(),
                )
        for recipe in (each for each in self.models(graph, OneClass) if not each.flat):
            name, predicted = f"{home}/{recipe.model}", recipe.fit(part)["predicted"]
            yield recipe.on_test_images(
                oneclass.routing, f"{name}/routing", part, predicted=predicted, label=graph.label
            )
            if recipe.judged:
                yield recipe.on_test_images(
                    oneclass.class_pictures, f"{name}/classes", part, label=graph.label
                )
