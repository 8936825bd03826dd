"""The few pairs of images that are worth comparing."""

from collections.abc import Callable

import cv2
import numpy as np

from plantbench.data.copies.keypoints import MIRRORED, Keypoints
from plantbench.data.neighbours import neighbours, pairs_of

VOTERS, DIMENSIONS = 128, 32  # of an image's keypoints, and of their looks
VOTES_EACH, BY_VOTES, BY_COLOURS = 4, 3, 6
FARTHEST = 100  # that two looks are apart, as a rule
CELL_OF_LOOKS, CELL_OF_IMAGES = 1024, 8192
Candidate = tuple[int, int, bool]  # two images, and whether one seems to be mirrored


def colours(rgb: np.ndarray) -> np.ndarray:
    """A unit vector of each colour's share."""
    lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2LAB)
    counts = cv2.calcHist([lab], [0, 1, 2], None, [4, 16, 16], [0, 256, 80, 176, 96, 192])
    return np.sqrt(counts.ravel() / rgb[..., 0].size)


def by_colours(shares: np.ndarray) -> list[Candidate]:
    """Second shots have few keypoints in common, but the same light."""
    return [(a, b, False) for a, b in pairs_of(*neighbours(shares, BY_COLOURS, CELL_OF_IMAGES))]


def _voters(points: Keypoints) -> tuple[np.ndarray, np.ndarray]:
    """The looks of the largest keypoints, all made to lean one way; and which were mirrored."""
    looks = points.look[np.argsort(-np.abs(points.heading))[:VOTERS]].astype(np.float32)
    directions = looks.reshape(-1, 16, 8).sum(axis=1)
    leans_left = directions[:, 1:4].sum(axis=1) > directions[:, 5:].sum(axis=1)
    return np.where(leans_left[:, None], looks[:, MIRRORED], looks), leans_left


def by_keypoints(points_of: Callable[[int], Keypoints], count: int) -> list[Candidate]:
    """Each keypoint votes for the images of its nearest, as far as those stand out."""
    sample = np.concatenate([_voters(points_of(i))[0] for i in range(0, count, 1 + count // 200)])
    if len(sample) < DIMENSIONS:
        return []
    centre, axes = sample.mean(axis=0), np.linalg.eigh(np.cov(sample.T))[1][:, -DIMENSIONS:]
    looks, leanings = [], []
    for look, leaning in map(_voters, map(points_of, range(count))):
        looks.append(((look - centre) @ axes / 4).clip(-127, 127).round().astype(np.int8))
        leanings.append(leaning)
    counts, leans_left = [len(each) for each in looks], np.concatenate(leanings)
    owner, ends = np.repeat(np.arange(count, dtype=np.int32), counts), np.cumsum(counts)
    places, distances = neighbours(np.concatenate(looks), VOTES_EACH + 1, CELL_OF_LOOKS)

    found: list[Candidate] = []
    for image, own in enumerate(map(slice, ends - counts, ends)):
        near, far = places[own, :-1], np.minimum(distances[own], FARTHEST)
        weights, is_other = (far[:, -1:] - far[:, :-1]) ** 2, owner[near] != image
        ballots = 2 * owner[near] + (leans_left[near] != leans_left[own, None])
        named, which = np.unique(ballots[is_other], return_inverse=True)
        for winner in named[np.argsort(-np.bincount(which, weights[is_other]))[:BY_VOTES]]:
            other, mirrored = divmod(int(winner), 2)
            found.append((min(image, other), max(image, other), bool(mirrored)))
    return found
