"""Which shortcuts a fit's training images offer. Its test images have no part in this."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from plantbench.checks.acquisition.cues import JPEG, LIGHT, NOISE, SHARPNESS, SIZE, Cues, cues_of
from plantbench.checks.acquisition.steps import cue_test, families_of
from plantbench.checks.giveaway import SEPARATE, Permutations
from plantbench.core.graph import Fold, Graph
from plantbench.core.labels import Truth
from plantbench.core.shards import Shards, gathered
from plantbench.engine.result import Result
from plantbench.engine.task import step
from plantbench.models.background import backgrounds_in
from plantbench.stats.shortcut import permutation_test

SHUFFLES, ALPHA = 199, 0.01


class Diagnosis(Result):
    background: bool  # whether it gives the label away
    levels: dict[str, list[float]]  # for each cue that does: one that all images can be brought to
    misleads: Annotated[np.ndarray, "image"]  # the strongest shortcut names another class


def _levels(found: Cues, label: np.ndarray) -> dict[str, list[float]]:
    """Blur and noise are easier to add than to take away, so the worst class sets the level.

    They are rounded, so that folds agree and share their work.
    """

    def by_class(values: np.ndarray) -> np.ndarray:
        known = ~np.isnan(values.reshape(len(label), -1)).any(axis=1)
        medians = [np.median(values[known & (label == c)], axis=0) for c in set(label[known])]
        return np.reshape(medians or np.nan, (len(medians) or 1, -1))

    def rounded(values: np.ndarray, to: float) -> list[float]:
        return (np.round(values / to) * to).round(2).tolist()

    return {
        SHARPNESS: rounded(by_class(found.sharpness).min(axis=0), 0.05),
        NOISE: rounded(by_class(found.noise).max(axis=0), 1),
        LIGHT: rounded(np.median(by_class(found.light), axis=0), 0.1),
        SIZE: rounded(by_class(found.reduced_size).min(axis=0), 1),
        JPEG: rounded(by_class(found.coarseness).max(axis=0), 1),
    }


@step
def diagnosis(
    backgrounds: Shards,
    cues: Sequence[Cues],
    truth: Truth,
    train: np.ndarray,
    has_boxes: bool,
    seed: int,
) -> Diagnosis:
    known, everyone = Truth(truth.label[train], truth.group[train]), np.ones(train.sum(), bool)
    permutations, found = Permutations(SHUFFLES, ALPHA, seed), Cues.in_order(cues)
    found, x = found.rows(np.flatnonzero(train).tolist()), gathered(backgrounds, train)
    has_background = np.count_nonzero(x, axis=1) > 0
    of_background = permutations.first_test(x, has_background, known)
    of_cues, families = cue_test([found], known, permutations), families_of(found, seed)

    # Each shortcut's accuracy, its features, and the images that have those.
    shortcuts = [
        (of_cues.accuracies[k], families[k], everyone) for k in families if k in of_cues.telling
    ]
    accuracy = of_background.observed or 0
    tells = of_background.answer == "yes" or bool(
        of_background.too_few_groups and accuracy > SEPARATE
    )
    if tells:
        shortcuts.append((accuracy, x, has_background))
    misleads = np.zeros_like(train)
    if shortcuts:
        _, features, rows = max(shortcuts, key=lambda each: each[0])
        label = known.label[rows]
        named = permutation_test(
            features[rows], label, known.group[rows], 1, seed
        ).outcomes.predicted
        misleads[np.flatnonzero(train)[rows]] = np.mean(named != label, axis=0) > 0.5
    levels = _levels(found, known.label)
    # A box doesn't show its file's size, so nothing could be brought to one.
    evened = [cue for cue in of_cues.imitated if not (has_boxes and cue == SIZE)]
    return Diagnosis(
        background=tells, levels={cue: levels[cue] for cue in evened}, misleads=misleads
    )


def diagnosis_of(graph: Graph, fold: Fold) -> Diagnosis:
    home = fold.path("shortcuts offered")
    backgrounds = backgrounds_in(graph, home, graph, fold.split)
    task = graph.task(diagnosis, home, graph.n_images * SHUFFLES * 1e-5)
    has_boxes, seed = any(graph.dataset.column("box")), graph.seed("diagnosis")
    return task(backgrounds, cues_of(graph), graph.truth, fold.split.train, has_boxes, seed).result
