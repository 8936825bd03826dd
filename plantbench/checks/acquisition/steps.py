"""The test of the cues alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plantbench.checks.acquisition.cues import (
    ALL,
    CAMERA,
    IMITABLE,
    JPEG,
    LIGHT,
    MEASURED,
    NOISE,
    SHARPNESS,
    SIZE,
    TIME,
    Cues,
)
from plantbench.checks.acquisition.witnesses import unsure_cues
from plantbench.checks.giveaway import LEAST_USABLE, Giveaway, Permutations
from plantbench.core.labels import Truth
from plantbench.core.verdict import flag
from plantbench.engine.task import step
from plantbench.stats.heads import FINE, SMOOTH

MOST_CAMERAS = 20
ROUNDING = 12**-0.5  # the noise of whole levels. Any less is only the banding of a smooth backdrop
FAINTEST_NOISE, FAINTEST_LIGHT = 0.02, 0.003  # as logarithms: what no camera could tell apart
TAIL = 0.1  # left out of each cue's upper bound. It is wide since a "no" needs one from every cue


class CueTest(Giveaway):
    """Its `observed` is the best cue's, and its `shuffled` the best of each shuffle."""

    place = "acquisition"

    accuracies: dict[str, float]  # of each kind of cue that varies
    telling: list[str]  # those that give the label away, the best first
    unmeasured: bool  # whether the cues that need a background are missing
    doubtful: list[str]  # those that tell, but not as a camera would

    @property
    def imitated(self) -> list[str]:
        """Where only the camera, the time or all together tell, any cue may carry that."""
        possible = [x for x in self.accuracies if x in IMITABLE and x not in self.doubtful]
        return [x for x in self.telling if x in possible] or (possible if self.telling else [])


def _filled(values: np.ndarray, seed: int, faintest: float = 0) -> np.ndarray | None:
    """With other images' values where it has none, so that the gaps say nothing.

    Before one unchanging backdrop, the last digits would tell what part of it the plant hides.
    """
    values = values.reshape(len(values), -1).copy()
    missing = np.isnan(values).any(axis=1)
    if 1 - missing.mean() < LEAST_USABLE:
        return None
    rng = np.random.default_rng(seed)
    values[missing] = rng.choice(values[~missing], missing.sum())
    return values + rng.normal(0, faintest, values.shape) if np.ptp(values, axis=0).any() else None


def families_of(found: Cues, seed: int) -> dict[str, np.ndarray]:
    """The features of each kind of cue that is known and varies."""
    cameras, counts = np.unique(found.camera, return_counts=True)
    has_time, hour = ~np.isnan(found.day), 2 * np.pi * np.nan_to_num(found.day)
    day = np.where(has_time, found.day, np.nanmedian(found.day) if has_time.any() else 0)
    families = {
        SHARPNESS: _filled(found.sharpness, seed),
        NOISE: _filled(np.log(np.maximum(found.noise, ROUNDING) + 0.2), seed, FAINTEST_NOISE),
        LIGHT: _filled(found.light, seed, FAINTEST_LIGHT),
        SIZE: np.log(found.size),
        JPEG: np.log1p(found.coarseness)[:, None],
        CAMERA: 1.0 * (found.camera[:, None] == cameras[np.argsort(-counts)[:MOST_CAMERAS]]),
        TIME: np.column_stack([day, np.cos(hour), np.sin(hour), has_time]),
    }
    return {name: x for name, x in families.items() if x is not None and np.ptp(x, axis=0).any()}


def _test(name: str, x: np.ndarray, truth: Truth, permutations: Permutations) -> Giveaway:
    """A smooth model is best for a weak measured cue, and a fine one for one of many sessions."""
    everyone = np.ones(len(x), dtype=bool)
    if name not in MEASURED:
        return permutations.test(x, everyone, truth, TAIL)
    smooth = permutations.first_test(x, everyone, truth, TAIL, SMOOTH)
    fine = permutations.first_test(x, everyone, truth, tail=0.5)
    is_better = fine.answer != "no" and (fine.observed or 0) > (smooth.observed or 0)
    found, detail = (fine, FINE) if is_better else (smooth, SMOOTH)
    found = permutations.retested(found, x, everyone, truth, detail)
    return replace(found, shuffled=np.maximum(smooth.shuffled, fine.shuffled))


@step
def cue_test(shards: Sequence[Cues], truth: Truth, permutations: Permutations) -> CueTest:
    """Each kind of cue alone, and all together, against the best of them in each shuffle."""
    found, everyone = Cues.in_order(shards), np.ones(len(truth.label), dtype=bool)
    families = families_of(found, permutations.seed)
    unmeasured = bool(np.mean(~np.isnan(found.sharpness)) < LEAST_USABLE)
    unsure = [name for name in unsure_cues(found, truth, everyone) if name in families]
    # What is chosen by the labels may not depend on an own split's test images.
    chosen_on = permutations.own_split.train if permutations.own_split else everyone
    left_out = unsure_cues(found, truth, chosen_on)
    if len(sure := [x for name, x in families.items() if name not in left_out]) > 1:
        families[ALL] = np.hstack(sure)
    tests = {name: _test(name, x, truth, permutations) for name, x in families.items()}
    doubtful = [name for name in unsure if tests[name].answer == "yes"]
    accuracies = {name: test.observed for name, test in tests.items() if test.observed is not None}
    scores = {name: score for name, score in accuracies.items() if name not in doubtful}

    verdict = Giveaway(measures={}, observed=None, shuffled=np.empty(0), answer="unknown")
    telling: list[str] = []
    if scores:
        ranked = sorted(scores, key=lambda name: (name == ALL, -scores[name]))
        shuffled = np.max([tests[name].shuffled for name in scores], axis=0)
        p = {
            name: (1 + np.sum(shuffled >= scores[name] - 1e-12)) / (1 + len(shuffled))
            for name in ranked
        }
        telling = [
            name for name in ranked if p[name] <= permutations.alpha and not tests[name].doubt
        ]
        best = (telling or ranked)[0]
        verdict = replace(tests[best], shuffled=shuffled, p=p[best], answer="unknown")
        if p[best] > permutations.alpha:  # there is then nothing to explain
            verdict = replace(verdict, doubt=None)
        if telling:
            verdict = replace(verdict, answer="yes")
        elif all(test.answer == "no" for test in tests.values()) and not unmeasured:
            verdict = replace(verdict, answer="no")
    measures = flag("acquisition_in_data", verdict.answer or "unknown")
    return CueTest(
        **vars(replace(verdict, measures=measures | {"acquisition_p": verdict.p or np.nan})),
        accuracies=accuracies,
        telling=telling,
        unmeasured=unmeasured,
        doubtful=doubtful,
    )
