"""What goes beside a saliency map: its feature's test, its significant pixels, its photograph."""

from typing import Any

import numpy as np
from PIL import Image

from plantbench.data.masks import vegetation, widened
from plantbench.data.preprocess import thumbnail
from plantbench.engine.task import Output, step
from plantbench.explain.scores import share_inside
from plantbench.steps.classify import select
from plantbench.steps.data import Photos


@step(version=1)
def selected_factors(
    features: np.ndarray,
    relevance: np.ndarray | None,
    maps: np.ndarray,
    label: np.ndarray,
    selection: dict,
) -> Output:
    """The selection on all images, to be looked at. No strict fold uses it."""
    candidates, chosen = select(features, relevance, label, **selection)
    kept = candidates[chosen.kept]
    return {
        "relevance": None if relevance is None else ("feature", relevance),
        "candidate": ("candidate", candidates),
        "factor": ("factor", kept),
        "rho": ("factor", chosen.rho[chosen.kept]),
        "p": ("factor", chosen.p[chosen.kept]),
        "none_passed": chosen.none_passed,
        "maps": ("factor row column", maps[kept]),
    }


@step(version=2, gpu=True)
def significance(maps: np.ndarray, permutations: int, seed: int) -> Output:
    from plantbench.explain.saliency import saliency_test

    test = saliency_test(maps, permutations, seed)
    return {name: ("map row column", p) for name, p in test._asdict().items()}


@step(version=2)
def photographs(index: np.ndarray, maps: np.ndarray, **photos: Any) -> Output:
    """The explained images, and the share of each map on the plant: its mask, or what is green."""
    data, side = Photos(**photos).data, maps.shape[1]
    pictures, plants = [], []
    for i in index:
        pictures.append(thumbnail(data.images[i], 2 * side))
        if (mask := data.masks[i]) is None:
            plants.append(vegetation(thumbnail(pictures[-1], side)))
        else:
            plants.append(np.asarray(Image.fromarray(mask > 0).resize((side, side))))
    near = np.array(list(map(widened, plants)))  # a network sees a leaf by its edge
    return {
        "picture": ("example picture_row picture_column colour", pictures),
        "plant": ("example row column", plants),
        "on_plant": ("example", list(map(share_inside, np.maximum(maps, 0), near))),
        "on_plant_by_chance": ("example", near.mean((1, 2))),
    }
