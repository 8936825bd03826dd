"""Whether a cue that differs between classes is the camera's, or the backdrop's or the plant's."""

import numpy as np

from plantbench.checks.acquisition.cues import LIGHT, NOISE, SHARPNESS, SIZE, Cues
from plantbench.checks.giveaway import LEAST_USABLE
from plantbench.core.labels import Truth
from plantbench.stats.comparison import Mean, mean_over_groups
from plantbench.stats.heads import class_means

LEAST_SLOPE, LEAST_AGREEMENT, LEAST_CORRELATION = 0.4, 0.6, 0.8
MOST_SIZES, OF_USUAL_SIZES = 20, 0.75  # the second is a share of the files
FEW = 10  # images of a class
LEAST_BLUR = 0.2  # a blur of a pixel changes an edge's sharpness by more, and species by up to 0.15


def _between_classes(values: np.ndarray, truth: Truth) -> np.ndarray:
    """For each image, how far its class's mean is from that of all."""
    return class_means(values - values.mean(axis=0), truth.label, truth.n_classes)[truth.label]


def _along(shifts: np.ndarray, values: np.ndarray, truth: Truth) -> Mean:
    return mean_over_groups(np.sum(shifts * (values - values.mean(axis=0)), axis=1), truth.group)


def _differs(values: np.ndarray, truth: Truth) -> bool:
    own = _along(_between_classes(values, truth), values, truth)
    return own.value > own.margin


def _follows_each_image(measure: np.ndarray, witness: np.ndarray, truth: Truth) -> bool:
    """And leaves nothing over that differs between the classes."""
    measure, witness = measure - measure.mean(axis=0), witness - witness.mean(axis=0)
    together = np.sum(measure * witness)
    if together <= LEAST_CORRELATION * np.linalg.norm(measure) * np.linalg.norm(witness):
        return False
    left = measure - witness * together / np.sum(witness**2)
    return not (_differs(left, truth) or _differs(np.abs(left), truth))


def _follows(measure: np.ndarray, witness: np.ndarray, truth: Truth) -> bool:
    """From class to class. A camera changes both alike, but a backdrop or a lesion only one."""
    measure, witness = (values.reshape(len(truth.label), -1) for values in (measure, witness))
    known = ~np.isnan(measure + witness).any(axis=1)
    if known.mean() < LEAST_USABLE:
        return False
    measure, witness = measure[known], witness[known]
    truth = Truth(truth.label[known], truth.group[known])
    if not _differs(measure, truth):  # but in spread
        return _follows_each_image(measure, witness, truth)
    first, second = _between_classes(measure, truth), _between_classes(witness, truth)
    own, along = _along(first, measure, truth), _along(first, witness, truth)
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
    seen = class_means(1.0 * ~np.isnan(backdrop[:, None]), truth.label, truth.n_classes)
    if seen[truth.label].min() >= LEAST_USABLE:  # in every class
        return _follows(edge, backdrop, truth)
    label = truth.label[known := ~np.isnan(edge)]
    means = class_means(edge[known, None], label, truth.n_classes)
    means = means[np.bincount(label, minlength=truth.n_classes) >= FEW]
    return len(means) > 1 and bool(np.ptp(means) >= LEAST_BLUR)


def _has_few_sizes(size: np.ndarray, file: np.ndarray) -> bool:
    """A camera gives one size, and cropping to the plant a new one each time."""
    _, first = np.unique(file, return_index=True)
    _, counts = np.unique(size[first], axis=0, return_counts=True)
    usual = np.clip(len(first) // FEW, 2, MOST_SIZES)
    return bool(np.sort(counts)[-usual:].sum() >= OF_USUAL_SIZES * len(first))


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
    if not _has_few_sizes(found.size[rows], found.file[rows]):
        unsure.append(SIZE)
    return unsure
