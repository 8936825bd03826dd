"""A shortcut with known truth: how far a model leans on an artefact, and which methods find it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from plantbench.data.preprocess import framed
from plantbench.engine.task import Output, step
from plantbench.explain.scores import share_inside
from plantbench.stats.comparison import mean_over_groups
from plantbench.stats.metrics import auroc
from plantbench.steps.data import Photos
from plantbench.steps.explanations import EDGES, heats_of, method_maps
from plantbench.steps.fitted import measures, restore
from plantbench.steps.network import Network
from plantbench.steps.suspects import suspicion


@step(version=2, gpu=True)
def leaning(
    classifier: dict,
    predicted: np.ndarray,
    off_plant: Mapping[str, Any],
    target: int,
    label: np.ndarray,
    group: np.ndarray,
    fold: np.ndarray,
    methods: dict[str, dict],
    explained: int,
    **photos: Any,
) -> Output:
    """`lean` is the share of other classes' test images that the artefact draws to the `target`."""
    given, model, test = Photos(**photos), restore(classifier), np.flatnonzero(fold == 0)
    affected, others = np.array(photos["artefact"]["on"]), label[test] != target
    marked = model.classify(given.image(i, marked=True) for i in test[others]).predicted
    lean = mean_over_groups(
        1.0 * (marked == target) - (predicted[others] == target), group[test[others]]
    )
    ranked = suspicion(off_plant["share"], off_plant["chance"], off_plant["fall"])
    figures = {
        "lean": lean.value,
        "lean_margin": lean.margin,
        "ranking_auroc": auroc(affected[off_plant["index"]], ranked),
    }
    if isinstance(model, Network) and len(index := test[affected[test]][:explained]):
        inputs = np.array([model.prepare(given.image(i)) for i in index])
        regions = [framed(given.artefact_region(i), inputs.shape[1:3], model.pad) for i in index]
        maps = method_maps(model, inputs, np.full(len(index), target), methods)
        shares = [
            [share_inside(heat, region) for heat in heats_of(each, methods)]
            for each, region in zip(maps, regions, strict=True)
        ]
        means = zip(
            [*methods, EDGES, "chance"], [*np.mean(shares, 0), np.mean(regions)], strict=True
        )
        figures |= {f"on_artefact.{method}": share for method, share in means}
    return {"affected": int(affected[test].sum()), "tested": len(test), **measures(**figures)}
