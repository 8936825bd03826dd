"""How often intervals cover the truth, and tests reject, in simulations where the truth is known.

python bench/intervals.py [--trials N] [--out FILE.csv]
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri, softmax
from transfers import answer_to_a_fall, covers_a_new_site, covers_grades, fall_is

from plantbench.checks.acquisition.cues import Cues
from plantbench.checks.acquisition.steps import cue_test
from plantbench.checks.explanations.scoring import RANDOMISED, SCORES, Attributions
from plantbench.checks.explanations.summary import explanation_scores
from plantbench.checks.explanations.verdict import failures
from plantbench.checks.giveaway import Permutations
from plantbench.core.labels import Truth
from plantbench.data.splits import grouped_folds
from plantbench.stats.comparison import mcnemar_test
from plantbench.stats.heads import Discriminant
from plantbench.stats.outcomes import Outcomes, difference, optimism

Rng = np.random.Generator
Trial = Callable[[Rng], float]
UNEVEN = [90, 58, 36, 35, 33, 32, 27, 25, *[14] * 17, *[5] * 30]  # like ImageCLEF's test plants


def simulated(
    rng: Rng, sizes: list[int], truth: float, correlation: float = 0, folds: int = 1
) -> Outcomes:
    """A model that is right with this chance, in groups of these sizes."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    chance = np.full(len(sizes), truth)
    if correlation:
        weight = 1 / correlation - 1
        chance = rng.beta(truth * weight, (1 - truth) * weight, len(sizes))
    label, right = np.arange(len(group)) % 2, rng.random(len(group)) < chance[group]
    predicted = np.where(right, label, 1 - label)
    return Outcomes(label, group, group[None] % folds, predicted[None], balanced=False)


def covers(rng: Rng, sizes: list[int], truth: float, **design: float) -> bool:
    low, high = simulated(rng, sizes, truth, **design).score.bounds()
    return 0 <= low <= truth <= high <= 1


def width_over_wilsons(rng: Rng, count: int, truth: float) -> float:
    score, z = simulated(rng, [1] * count, truth, folds=5).score, 1.96
    spread = score.value * (1 - score.value) / count + (z / 2 / count) ** 2
    return np.ptp(score.bounds()) / (2 * z * np.sqrt(spread) / (1 + z**2 / count))


def misses_a_good_model(rng: Rng) -> bool:
    at_least, _ = simulated(rng, [1] * 100, 0.9, folds=3).score.bounds(0.01)
    return at_least <= 0.5


def calls_different(rng: Rng, second: float, by_repeat: bool = False) -> bool:
    a, b = (simulated(rng, [10] * 40, truth, 0.3, folds=5) for truth in (0.8, second))
    if by_repeat:
        return mcnemar_test(a.label, a.predicted[0], b.predicted[0], a.group).pvalue < 0.05
    return difference(a, b).p < 0.05


def best_of_seven(rng: Rng) -> tuple[float, bool]:
    """The headline's error, and whether its interval covers."""
    models = [simulated(rng, [1] * 75, 0.8) for _ in range(7)]
    best = max(each.score for each in models)
    fair = best._replace(value=best.value - optimism(models))
    return fair.value - 0.8, fair.bounds()[0] <= 0.8 <= best.bounds()[1]


def covers_real_fits(rng: Rng, groups: int, size: int, effect: float) -> bool:
    """Nearest class means in five folds, against the same fits' accuracy on fresh groups."""

    def draw(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        group = np.repeat(np.arange(count), size)
        x = rng.normal(size=(len(group), 10)) + rng.normal(size=(count, 10))[group]
        x[:, 0] += effect * (group % 2)
        return x, group % 2, group

    (x, label, group), (new, new_label, _) = draw(groups), draw(1000)
    fold = grouped_folds(label, group, 5, rng.integers(2**31))
    predicted, truth = np.empty_like(label), []
    for number in range(5):
        first, second = (x[(fold != number) & (label == each)].mean(axis=0) for each in (0, 1))
        direction, middle = second - first, (first + second) / 2
        predicted[fold == number] = (x[fold == number] - middle) @ direction > 0
        truth.append(np.mean(((new - middle) @ direction > 0) == new_label))
    low, high = Outcomes(label, group, fold[None], predicted[None], balanced=True).score.bounds()
    return low <= np.mean(truth) <= high


def trusts(rng: Rng, lead: float) -> bool:
    """An explanation whose scores on 40 leaves are so far above the edge detector's."""
    rows, picture = np.arange(40), np.zeros((40, 1, 1))
    found = rng.normal(0.3, 0.1, (40, len(SCORES), 2)) + np.array([lead, 0])
    found[:, RANDOMISED] = 0
    part = Attributions(
        index=rows,
        predicted=0 * rows,
        sampled=rows >= 0,
        found=found,
        chance=np.full((40, len(SCORES)), 0.03),
        agreement=np.zeros((40, 2, 2)),
        completeness_error=0.0 * rows,
        picture=picture,
        plant=picture,
        lesion=picture,
        maps=picture,
    )
    return not failures(explanation_scores([part], ["gradient"], Truth(0 * rows, rows)))["gradient"]


def share_that_is_rare(rng: Rng) -> float:
    """Of the images that the probe's head gives 70% to 90% for a class of 5%."""
    y = (np.arange(20_400) % 20 == 0).astype(int)
    x = rng.normal(size=(len(y), 8)) + 0.9 * y[:, None]
    head = Discriminant.fit(x[:400], y[:400], np.arange(400), 2, 0)
    given = softmax(head.logits(x[400:]), axis=1)[:, 1]
    return y[400:][(given > 0.7) & (given < 0.9)].mean()


def made_up_cues(count: int, **measured: np.ndarray) -> Cues:
    """Of files that are all alike, and by default each a photograph of its own."""
    index = np.arange(count)
    of_files = {
        "file": index,
        "size": np.ones((count, 2)),
        "coarseness": np.zeros(count),
        "camera": np.full(count, ""),
        "day": np.full(count, np.nan),
    }
    return Cues(index=index, **of_files | measured)


def cue_test_says(rng: Rng, answer: str, accuracy: float) -> bool:
    """Of 300 images, from whose sharpness the best possible model has this `accuracy`."""
    index, label = np.arange(300), np.arange(300) % 2
    sharpness = rng.normal(size=300) + 2 * ndtri(accuracy) * label
    noise, light = rng.uniform(1, 3, 300), rng.normal(size=(300, 3))
    cues = made_up_cues(
        300,
        sharpness=sharpness,
        plant_sharpness=sharpness,
        backdrop_sharpness=sharpness,
        noise=noise,
        plant_noise=noise,
        light=light,
        plant_light=light,
    )
    permutations = Permutations(199, 0.01, int(rng.integers(2**31)))
    return cue_test([cues], Truth(label, index), permutations).answer == answer


COVERS, RARE = (0.93, 1), (0, 0.07)
# Each with the range in which its mean must lie.
DESIGNS: dict[str, tuple[Trial, tuple[float, float]]] = {
    "Covers 98%, from 30 images": (partial(covers, sizes=[1] * 30, truth=0.98), COVERS),
    "Covers 99%, from five folds of 100 images": (
        partial(covers, sizes=[1] * 100, truth=0.99, folds=5),
        COVERS,
    ),
    "Covers 90%, from five folds of 10 plots, correlation 0.5": (
        partial(covers, sizes=[20] * 10, truth=0.9, correlation=0.5, folds=5),
        COVERS,
    ),
    "Covers 95%, from 55 uneven groups, correlation 0.5": (
        partial(covers, sizes=UNEVEN, truth=0.95, correlation=0.5),
        COVERS,
    ),
    "Covers real fits to 100 images": (
        partial(covers_real_fits, groups=100, size=1, effect=3),
        COVERS,
    ),
    "Covers real fits to 12 trays": (
        partial(covers_real_fits, groups=12, size=10, effect=3),
        COVERS,
    ),
    "Covers real fits to 30 groups with no signal": (
        partial(covers_real_fits, groups=30, size=4, effect=0),
        COVERS,
    ),
    "Width over Wilson's, for 119 images at 97.5%": (
        partial(width_over_wilsons, count=119, truth=0.975),
        (0.9, 1.4),
    ),
    "Width over Wilson's, for 100 images at 60%": (
        partial(width_over_wilsons, count=100, truth=0.6),
        (0.9, 1.4),
    ),
    "Doubts that 90% of 100 images beats chance": (misses_a_good_model, (0, 0.01)),
    "Calls equal models different, on grouped images": (partial(calls_different, second=0.8), RARE),
    "The same, by McNemar's test with groups": (
        partial(calls_different, second=0.8, by_repeat=True),
        RARE,
    ),
    "Calls 80% and 55% different there": (partial(calls_different, second=0.55), (0.8, 1)),
    "The headline's error, for the best of seven equal models": (
        lambda rng: best_of_seven(rng)[0],
        (-0.015, 0.015),
    ),
    "That headline covers": (lambda rng: best_of_seven(rng)[1], COVERS),
    "Trusts an explanation that is level with the edge detector": (partial(trusts, lead=0), RARE),
    "Trusts one that is ten points ahead": (partial(trusts, lead=0.1), (0.95, 1)),
    "Of images given 70% to 90% for a class of 5%, are it": (share_that_is_rare, (0.7, 0.9)),
    "Covers the score at a new site, from 2 held out": (
        partial(covers_a_new_site, sites=2),
        COVERS,
    ),
    "The same, from 4": (partial(covers_a_new_site, sites=4), COVERS),
    "The same, from 30": (partial(covers_a_new_site, sites=30), COVERS),
    "Finds a fall where 2 sites are alike": (partial(fall_is, answer="yes", sites=2), (0, 0.02)),
    "Rules one out there": (partial(fall_is, answer="no", sites=2), (0.8, 1)),
    "Rules out a fall of ten points": (lambda rng: answer_to_a_fall(rng, 10) == "no", RARE),
    "Finds one of twenty": (lambda rng: answer_to_a_fall(rng, 20) == "yes", (0.95, 1)),
    "Covers the error and kappa of 40 grades, nearly all right": (
        partial(covers_grades, groups=40, size=1, noise=0.25),
        COVERS,
    ),
    "Covers those of rough grades in 10 groups": (
        partial(covers_grades, groups=10, size=12, noise=1.2),
        COVERS,
    ),
}
# These fit models in every trial, so they get a fifth as many, and the tests leave them out.
SLOW_DESIGNS: dict[str, tuple[Trial, tuple[float, float]]] = {
    "Finds a cue where there is none": (
        partial(cue_test_says, answer="yes", accuracy=0.5),
        (0, 0.02),
    ),
    "Rules a cue out there": (partial(cue_test_says, answer="no", accuracy=0.5), (0.8, 1)),
    "Rules out a cue that is worth ten points": (
        partial(cue_test_says, answer="no", accuracy=0.6),
        (0, 0.1),
    ),
    "Finds one that is worth twenty": (
        partial(cue_test_says, answer="yes", accuracy=0.7),
        (0.95, 1),
    ),
}


def mean_of(trial: Trial, count: int) -> float:
    rng = np.random.default_rng(0)
    return float(np.mean([trial(rng) for _ in range(count)]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    rows = [
        [name, mean_of(trial, args.trials // (5 if name in SLOW_DESIGNS else 1)), *right]
        for name, (trial, right) in (DESIGNS | SLOW_DESIGNS).items()
    ]
    table = pd.DataFrame(rows, columns=["design", "mean", "least", "most"]).round(3)
    print(table.to_string(index=False))
    if args.out:
        table.to_csv(args.out, index=False)
