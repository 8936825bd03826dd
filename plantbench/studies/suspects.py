"""The tasks that rank a model's test images by their relevance off the plant."""

from plantbench.engine.task import Task
from plantbench.steps import suspects as steps
from plantbench.studies.graph import Graph
from plantbench.studies.recipes.recipe import Part, Recipe

MAP_SECONDS = 0.05


def off_plant(graph: Graph, part: Part, recipe: Recipe, count: int) -> Task:
    return graph.task(
        steps.off_plant,
        recipe.name(part, "off_plant"),
        3 + min(count, graph.n / 3) * MAP_SECONDS,
        classifier=recipe.classifier(part),
        predicted=recipe.fit(part)["predicted"],
        **part.sides,
        count=count,
        shape=graph.working_shape,
        seed=graph.seed("suspects"),
        **graph.photos(masks=True),
    )


def suspects(graph: Graph, protocol: str, recipe: Recipe, count: int) -> Task:
    parts = graph.parts(protocol)
    return graph.task(
        steps.suspects,
        f"protocols/{protocol}/{recipe.model}/suspects",
        2,
        folds=[off_plant(graph, part, recipe, -(-count // len(parts))) for part in parts],
        shape=graph.working_shape,
        seed=graph.seed("patterns"),
        **graph.photos(masks=True),
    )
