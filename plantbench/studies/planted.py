"""The audit's benchmark: its models again, on images with an artefact in some of one class."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from plantbench.data.dataset import LARGEST_INPUT, Dataset
from plantbench.engine.task import Task
from plantbench.errors import InputError
from plantbench.steps.explanations import with_steps
from plantbench.steps.planted import leaning
from plantbench.studies.graph import Graph
from plantbench.studies.settings import CrossValidation
from plantbench.studies.suspects import off_plant

TEST_SHARE, PATH_STEPS = 0.35, 32


def _sample(data: Dataset, target: str, count: int, rng: np.random.Generator) -> Dataset:
    """From each class in turn, so that all are there; but about a quarter from the target."""
    names, order, turn = np.unique(data.labels), rng.permutation(len(data)), np.empty(len(data))
    for name in names:
        rows = order[data.labels[order] == name]
        turn[rows] = np.arange(len(rows)) / (max(1, len(names) / 3) if name == target else 1)
    chosen = np.sort(np.argsort(turn, kind="stable")[: max(count, 2 * len(names))])
    return replace(data, samples=[data.samples[i]._replace(split="") for i in chosen])


def planted_trial(
    whole: Graph, protocol: str, models: list[str], kind: str, rate: float
) -> Iterator[Task]:
    s, rng = whole.s.planted, np.random.default_rng(whole.seed("planted"))
    target = (
        s.label or whole.classes[np.unique(whole.dataset.labels, return_counts=True)[1].argmax()]
    )
    if target not in whole.classes:
        raise InputError(
            f"planted.label is {target!r}, which isn't a class of {whole.dataset.root}."
        )
    some = _sample(whole.dataset, target, s.images, rng)
    members = rng.permutation(np.flatnonzero(some.labels == target))
    on = np.isin(np.arange(len(some)), members[: int(np.ceil(rate * len(members)))])
    artefact = {
        "kind": kind,
        "longest": LARGEST_INPUT,
        "on": on.tolist(),
        "seeds": rng.integers(2**31, size=len(on)).tolist(),
    }

    single = {"cv": CrossValidation(test_share=TEST_SHARE), "shuffle_labels": False}
    settings, name = whole.s.model_copy(update=single), f"{kind}_{100 * rate:g}"
    graph = Graph(settings, some, f"{whole.name}/planted/{name}", whole.recipes, artefact)
    (part,) = graph.parts(protocol)
    for recipe in map(graph.recipe, models):
        yield whole.task(
            leaning,
            f"protocols/{protocol}/{recipe.model}/planted/{name}",
            5 + len(some) * 0.02,
            classifier=recipe.classifier(part),
            predicted=recipe.fit(part)["predicted"],
            off_plant=off_plant(graph, part, recipe, len(some)),
            target=graph.classes.index(target),
            label=graph.label,
            group=graph.group,
            fold=part.fold,
            methods=with_steps(settings.explain.options(), PATH_STEPS),
            explained=s.explained,
            **graph.photos(masks=True),
        )
