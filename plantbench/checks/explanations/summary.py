"""The methods' mean scores with their intervals, and the images that are worth showing."""

import warnings
from collections.abc import Sequence
from typing import Annotated

import numpy as np

from plantbench.checks.explanations.methods import EDGES
from plantbench.checks.explanations.scoring import (
    LEAF,
    LESION,
    POINTING,
    SCORES,
    Attributions,
    Illustrated,
)
from plantbench.core.evaluation import Measured
from plantbench.core.labels import Truth
from plantbench.engine.task import step
from plantbench.explain.scores import varied_first
from plantbench.stats.comparison import mean_over_groups

SHOWN = 4  # images in a gallery


class MethodScores(Illustrated, Measured):
    """The last method is the edge detector."""

    place = "explanations"

    method: Annotated[np.ndarray, "method"]
    score: Annotated[np.ndarray, "score"]
    mean: Annotated[np.ndarray, "score method"]
    margin: Annotated[np.ndarray, "score method"]  # of the lead over chance
    beats_edges: Annotated[np.ndarray | None, "score method"] = None  # by a test. Not in format 1
    chance: Annotated[np.ndarray, "score"]
    images: Annotated[np.ndarray, "score"]
    agreement: Annotated[np.ndarray, "method other_method"]
    gallery: Annotated[np.ndarray, "example"]


def _quality(found: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """The odds of relevance inside a region, over those of chance, for the typical method."""
    with warnings.catch_warnings(action="ignore"):  # of medians of nothing
        inside = np.nanmedian(found[:, :-1], axis=1)
        return inside / (1 - inside + 1e-9) / (chance / (1 - chance + 1e-9))


def _galleries(quality: np.ndarray, right: np.ndarray, label: np.ndarray) -> list[np.ndarray]:
    """Right and well explained, right and poorly, wrong yet well."""
    order = np.argsort(-np.nan_to_num(quality, nan=-np.inf))
    good, poor = np.array_split(order[right[order]], 2)
    return [
        varied_first(good, label)[:SHOWN],
        varied_first(np.flip(poor), label)[:SHOWN],
        order[~right[order] & (quality[order] > 1)][:SHOWN],
    ]


def _rows(parts: Sequence[Attributions], rows: np.ndarray) -> Attributions:
    """By their place among all the parts' images. Only one part's maps are in memory at a time."""
    places = [(part, row) for part in parts for row in range(len(part.index))]
    taken = [part.rows([row]) for part, row in (places[each] for each in rows)]
    return Attributions.joined(taken) if taken else parts[0].rows([])


@step
def explanation_scores(
    parts: Sequence[Attributions], methods: Sequence[str], truth: Truth
) -> MethodScores:
    parts, names = [part for part in parts if len(part.index)], [*methods, EDGES]
    index = np.concatenate([part.index for part in parts])
    sampled = np.concatenate([part.sampled for part in parts])
    found = np.concatenate([part.found for part in parts])
    chance = np.concatenate([part.chance for part in parts])

    mean, margin, level = np.full((3, len(SCORES), len(names)), np.nan)
    of_edges = names.index(EDGES)  # which no layer refuses, so it has every image
    beats_edges = np.zeros(mean.shape, dtype=bool)
    for score, method in np.ndindex(mean.shape):
        rows = sampled & ~np.isnan(found[:, score, method])
        if rows.any():
            over_chance = found[rows, score, method] - chance[rows, score]
            lead = mean_over_groups(over_chance, truth.group[index[rows]])
            level[score, method] = chance[rows, score].mean()
            mean[score, method] = level[score, method] + lead.value
            margin[score, method] = lead.margin_of_hits if score == POINTING else lead.margin
            over_edges = found[rows, score, method] - found[rows, score, of_edges]
            lead = mean_over_groups(over_edges, truth.group[index[rows]])
            beats_edges[score, method] = lead.value > lead.margin

    region = LESION if np.isfinite(mean[LESION]).any() else LEAF
    label, predicted = truth.label[index], np.concatenate([part.predicted for part in parts])
    galleries = _galleries(_quality(found[:, region], chance[:, region]), predicted == label, label)
    shown = _rows(parts, np.concatenate(galleries))

    figures = {f"{SCORES[s]}.{names[m]}": value for (s, m), value in np.ndenumerate(mean)}
    figures |= {f"{score}.chance": level[s, of_edges] for s, score in enumerate(SCORES)}
    errors = np.concatenate([part.completeness_error for part in parts])
    return MethodScores(
        measures=figures | {"worst_completeness_error": errors.max()},
        method=np.array(names),
        score=np.array(SCORES),
        mean=mean,
        margin=margin,
        beats_edges=beats_edges,
        chance=level[:, of_edges],
        images=np.sum(~np.isnan(found[sampled, :, of_edges]), axis=0),
        agreement=np.concatenate([part.agreement for part in parts])[sampled].mean(axis=0),
        gallery=np.repeat(range(len(galleries)), [len(each) for each in galleries]),
        index=shown.index,
        predicted=shown.predicted,
        picture=shown.picture,
        plant=shown.plant,
        lesion=shown.lesion,
        maps=shown.maps,
    )
