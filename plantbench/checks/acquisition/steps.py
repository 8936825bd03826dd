"""Each image's cues, and the test of those alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
import pandas as pd

from plantbench.checks.giveaway import LEAST_USABLE, Giveaway, Permutations
from plantbench.core.labels import Truth
from plantbench.core.plants import Plants
from plantbench.core.rows import Rows
from plantbench.core.verdict import flag
from plantbench.core.view import View
from plantbench.data import acquisition
from plantbench.data.dataset import LARGEST_INPUT
from plantbench.data.preprocess import framed
from plantbench.engine.task import step
from plantbench.stats.comparison import mean_over_groups
from plantbench.stats.heads import SMOOTH, class_means

SHARPNESS, NOISE, LIGHT = "sharpness", "noise", "exposure and white balance"
SIZE, JPEG, CAMERA, TIME, ALL = "size", "JPEG quality", "camera", "time", "all of these"
MEASURED = (SHARPNESS, NOISE, LIGHT)  # in the pixels. The others are read from the file
IMITABLE = (*MEASURED, SIZE, JPEG)
MOST_CAMERAS, MOST_SIZES = 20, 0.25  # the second, for each file
LEAST_SLOPE, LEAST_AGREEMENT, LEAST_CORRELATION = 0.4, 0.6, 0.8
ROUNDING = 12**-0.5  # the noise of whole levels. Any less is only the banding of a smooth backdrop
FAINTEST_NOISE, FAINTEST_LIGHT = 0.02, 0.003  # as logarithms: what no camera could tell apart
TAIL = 0.1  # left out of each cue's upper bound. It is wide since a "no" needs one from every cue


class Cues(Rows):
    """Those that need a background are NaN where there is none."""

    index: Annotated[np.ndarray, "image"]
    file: Annotated[np.ndarray, "image"]  # which boxes share
    sharpness: Annotated[np.ndarray, "image"]  # of the plant's outline
    plant_sharpness: Annotated[np.ndarray, "image"]
    backdrop_sharpness: Annotated[np.ndarray, "image"]  # NaN too where that is blank
    noise: Annotated[np.ndarray, "image"]  # of the background
    plant_noise: Annotated[np.ndarray, "image"]
    light: Annotated[np.ndarray, "image colour"]  # of the background
    plant_light: Annotated[np.ndarray, "image colour"]
    size: Annotated[np.ndarray, "image side"]  # of the file
    coarseness: Annotated[np.ndarray, "image"]
    camera: Annotated[np.ndarray, "image"]
    day: Annotated[np.ndarray, "image"]

    @staticmethod
    def in_order(shards: Sequence["Cues"]) -> "Cues":
        pooled = Cues.joined(shards)
        return pooled.rows(np.argsort(pooled.index).tolist())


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


def at_its_own_size(view: View, i: int) -> np.ndarray:
    """But no larger than any model takes it."""
    image = view.image(i)
    scale = LARGEST_INPUT / max(image.shape)
    return (
        image if scale >= 1 else framed(image, [max(1, round(scale * s)) for s in image.shape[:2]])
    )


@step
def cues(view: View, plants: Plants) -> Cues:
    sharpness, plant_sharpness, backdrop_sharpness = np.full((3, len(view)), np.nan)
    noise, plant_noise = np.full((2, len(view)), np.nan)
    light, plant_light = np.full((2, len(view), 3), np.nan)
    for i in np.flatnonzero(plants.are_known(view.index)).tolist():
        image = at_its_own_size(view, i)
        plant = framed(plants.mask(view.row(i)), image.shape[:2])
        if plant.any() and not plant.all():
            clear = acquisition.clear_of(plant)
            sharpness[i] = acquisition.sharpness(image, acquisition.outline_of(image, plant))
            noise[i], light[i] = acquisition.noise(image, clear), acquisition.light(image, clear)
            if not acquisition.is_blank(image, clear):
                backdrop_sharpness[i] = acquisition.sharpness(image, clear)
            inside = acquisition.inside(plant)
            plant_sharpness[i] = acquisition.sharpness(image, inside)
            plant_noise[i] = acquisition.noise(image, inside)
            plant_light[i] = acquisition.light(image, plant)
    files = [acquisition.file_cues(view.data.root / each.file) for each in view.data.samples]
    return Cues(
        index=view.index,
        file=np.array(view.data.column("file")),
        sharpness=sharpness,
        plant_sharpness=plant_sharpness,
        backdrop_sharpness=backdrop_sharpness,
        noise=noise,
        plant_noise=plant_noise,
        light=light,
        plant_light=plant_light,
        size=np.array([(each.width, each.height) for each in files]),
        coarseness=np.array([each.coarseness for each in files]),
        camera=np.array([each.camera for each in files]),
        day=np.array([each.day for each in files]),
    )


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


def _families(found: Cues, seed: int) -> dict[str, np.ndarray]:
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


def _follows(measure: np.ndarray, witness: np.ndarray, truth: Truth) -> bool:
    """From class to class. A camera changes both alike, but a backdrop or a lesion only one."""
    measure, witness = (values.reshape(len(truth.label), -1) for values in (measure, witness))
    known = ~np.isnan(measure + witness).any(axis=1)
    if known.mean() < LEAST_USABLE:
        return False
    label, group = truth.label[known], truth.group[known]
    measure, witness = (each[known] - each[known].mean(axis=0) for each in (measure, witness))
    first, second = (
        class_means(each, label, truth.n_classes)[label] for each in (measure, witness)
    )
    own, along = (
        mean_over_groups(np.sum(first * each, axis=1), group) for each in (measure, witness)
    )
    if own.value <= own.margin:  # the classes differ only in spread, so it is image by image
        sizes = np.linalg.norm(measure) * np.linalg.norm(witness)
        return bool(np.sum(measure * witness) > LEAST_CORRELATION * sizes)
    sizes = np.sqrt(own.value * np.mean(np.sum(second**2, axis=1)))
    return along.value > max(along.margin, LEAST_SLOPE * own.value, LEAST_AGREEMENT * sizes)


def _within_files(values: np.ndarray, file: np.ndarray) -> np.ndarray:
    """Less the mean of each one's photograph."""
    table = pd.DataFrame(values)
    return (table - table.groupby(file).transform("mean")).to_numpy()


def _unsure(found: Cues, truth: Truth, rows: np.ndarray) -> list[str]:
    """The kinds of cue that may not be the camera's, in these images.

    A camera changes plant and backdrop alike, and all the boxes of one photograph.
    """
    witnesses = {
        LIGHT: (found.light, found.plant_light),
        SHARPNESS: (found.sharpness, found.plant_sharpness),
        NOISE: (found.noise**2, found.plant_noise**2),
    }
    some = Truth(truth.label[rows], truth.group[rows])
    unsure = [
        name
        for name, (around, on_plant) in witnesses.items()
        if not _follows(around[rows], on_plant[rows], some)
        or _follows(around[rows], _within_files(around[rows], found.file[rows]), some)
    ]
    # The edge is the plant's too, and lesions sharpen both. Only a camera reaches the backdrop.
    backdrop = found.backdrop_sharpness[rows]
    is_seen = np.mean(~np.isnan(backdrop)) >= LEAST_USABLE
    if is_seen and SHARPNESS not in unsure and not _follows(found.sharpness[rows], backdrop, some):
        unsure.append(SHARPNESS)
    # A camera gives one size, and cropping to the plant a new one each time.
    if len(np.unique(found.size[rows], axis=0)) > MOST_SIZES * len(set(found.file[rows])):
        unsure.append(SIZE)
    return unsure


def _test(name: str, x: np.ndarray, truth: Truth, permutations: Permutations) -> Giveaway:
    """A smooth model is best for a weak measured cue, and a fine one for one of many sessions."""
    everyone = np.ones(len(x), dtype=bool)
    if name not in MEASURED:
        return permutations.test(x, everyone, truth, TAIL)
    smooth = permutations.test(x, everyone, truth, TAIL, SMOOTH)
    fine = permutations.test(x, everyone, truth, tail=0.5)
    is_better = fine.answer != "no" and (fine.observed or 0) > (smooth.observed or 0)
    shuffled = np.maximum(smooth.shuffled, fine.shuffled)
    return replace(fine if is_better else smooth, shuffled=shuffled)


@step
def cue_test(shards: Sequence[Cues], truth: Truth, permutations: Permutations) -> CueTest:
    """Each kind of cue alone, and all together, against the best of them in each shuffle."""
    found, everyone = Cues.in_order(shards), np.ones(len(truth.label), dtype=bool)
    families = _families(found, permutations.seed)
    unmeasured = bool(np.mean(~np.isnan(found.sharpness)) < LEAST_USABLE)
    unsure = [name for name in _unsure(found, truth, everyone) if name in families]
    # What is chosen by the labels may not depend on an own split's test images.
    chosen_on = permutations.own_split.train if permutations.own_split else everyone
    left_out = _unsure(found, truth, chosen_on)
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
