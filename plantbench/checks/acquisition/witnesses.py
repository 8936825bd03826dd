"""Whether a cue that differs between classes is the camera's, or the backdrop's or the plant's."""

import numpy as np

from plantbench.checks.acquisition.cues import LIGHT, NOISE, SHARPNESS, SIZE, Cues
from plantbench.checks.giveaway import LEAST_USABLE
from plantbench.core.labels import Truth
from plantbench.stats.comparison import mean_over_groups
from plantbench.stats.heads import class_means

LEAST_SLOPE, LEAST_AGREEMENT, LEAST_CORRELATION = 0.4, 0.6, 0.8
MOST_SIZES = 0.25  # for each file
LEAST_BLUR = (
    0.1  # species and lesions change an edge's sharpness by less, and a slight blur by more
)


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
    values, (_, photograph) = values.reshape(len(file), -1), np.unique(file, return_inverse=True)
    is_known = ~np.isnan(values)
    sums, counts = np.zeros((2, photograph.max() + 1, values.shape[1]))
    np.add.at(sums, photograph, np.where(is_known, values, 0))
    np.add.at(counts, photograph, is_known)
    return values - (sums / np.maximum(counts, 1))[photograph]


def _is_beyond_the_plant(edge: np.ndarray, backdrop: np.ndarray, truth: Truth) -> bool:
    """The edge is the plant's too. Only a camera reaches the backdrop, or blurs an edge much."""
    if np.mean(~np.isnan(backdrop)) >= LEAST_USABLE:
        return _follows(edge, backdrop, truth)
    label = truth.label[known := ~np.isnan(edge)]
    means = class_means(edge[known, None], label, truth.n_classes)[np.unique(label)]
    return bool(np.ptp(means) >= LEAST_BLUR)


def unsure_cues(found: Cues, truth: Truth, rows: np.ndarray) -> list[str]:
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
    edge, backdrop = found.sharpness[rows], found.backdrop_sharpness[rows]
    if SHARPNESS not in unsure and not _is_beyond_the_plant(edge, backdrop, some):
        unsure.append(SHARPNESS)
    # A camera gives one size, and cropping to the plant a new one each time.
    if len(np.unique(found.size[rows], axis=0)) > MOST_SIZES * len(set(found.file[rows])):
        unsure.append(SIZE)
    return unsure
