"""An image's keypoints (Lowe 2004), and the map that lays one image's over another's."""

from typing import NamedTuple

import cv2
import numpy as np

from plantbench.data.masks import vegetation

SIDE, LEAST_SIDE = 160, 96  # of the square whose area an image is given
MOST = 300  # keypoints
LEAST_MATCHES, LEAST_IN_PLANT, MANY_MATCHES = 5, 3, 30
TOLERANCE = 4.5  # pixels
# SIFT's cells and directions, as a mirror orders them.
MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


class Keypoints(NamedTuple):
    place: np.ndarray  # x + iy
    heading: np.ndarray  # complex too, and as long as the keypoint is large
    look: np.ndarray  # (N, 128) uint8, of length 512
    cover: np.ndarray  # by the plant: 0 outside it, and 1 inside its outline

    def on_plant(self) -> "Keypoints":
        return Keypoints(*(each[self.cover > 0.1] for each in self))


class Alignment(NamedTuple):
    matrix: np.ndarray  # (2, 3): from the first image's x and y to the second's
    matches: int  # places whose keypoints it brings together
    is_of_plant: bool  # and not only of its outline, or of the paper's grain


def shrunk(rgb: np.ndarray) -> np.ndarray:
    side = np.sqrt(rgb.shape[0] * rgb.shape[1])
    scale = np.clip(side, LEAST_SIDE, SIDE) / side
    size = [max(16, round(scale * each)) for each in rgb.shape[1::-1]]
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)


def _plant_cover(small: np.ndarray) -> np.ndarray:
    """The share of green around each pixel, with lesions filled in."""
    green = vegetation(cv2.blur(small, (3, 3))).astype(np.float32)
    return cv2.blur(cv2.morphologyEx(green, cv2.MORPH_CLOSE, np.ones((7, 7))), (5, 5))


def keypoints(small: np.ndarray) -> Keypoints:
    """Found in red, where veins and lesions stand out most from a leaf."""
    sift = cv2.SIFT.create(MOST, 3, 0.005, 15, 1.6, True)
    found, looks = sift.detectAndCompute(np.ascontiguousarray(small[..., 0]), None)
    rows = np.array([(*each.pt, each.size, each.angle) for each in found[:MOST]]).reshape(-1, 4)
    x, y, size, angle = rows.T
    looks = looks[:MOST] if found else np.zeros((0, 128))
    rooted = 512 * np.sqrt(looks / np.maximum(looks.sum(axis=1, keepdims=True), 1))
    return Keypoints(
        (x + 1j * y).astype(np.complex64),
        (size * np.exp(1j * np.radians(angle))).astype(np.complex64),
        rooted.clip(0, 255).round().astype(np.uint8),
        _plant_cover(small)[y.astype(int), x.astype(int)],
    )


def _in_one_pose(a: Keypoints, b: Keypoints, mirrored: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each side of the largest set of matches that roughly one shift, turn and zoom explain."""
    place, heading, look, _ = a
    if mirrored:
        place, heading, look = place.conj(), heading.conj(), look[:, MIRRORED]
    alike = look.astype(np.float32) @ b.look.astype(np.float32).T
    best = alike.argmax(axis=1)
    i = np.flatnonzero(alike[np.arange(len(best)), best] == alike.max(axis=0)[best])
    j = best[i]
    turn = b.heading[j] / heading[i]
    from_here, from_there = place[i] - place[i, None], b.place[j] - b.place[j, None]
    lands = np.abs(from_here * turn[:, None] - from_there) < 3 + 0.4 * np.abs(from_there)
    turns_alike = np.abs(turn - turn[:, None]) < 0.6 * np.abs(turn)
    agree = lands & turns_alike
    chosen = agree[agree.sum(axis=1).argmax()]
    return i[chosen], j[chosen]


def _xy(places: np.ndarray) -> np.ndarray:
    return np.stack([places.real, places.imag], axis=-1)


def aligned(a: Keypoints, b: Keypoints, mirrored: bool) -> Alignment | None:
    if min(len(a.place), len(b.place)) < LEAST_MATCHES:
        return None
    i, j = _in_one_pose(a, b, mirrored)
    if len(i) < LEAST_MATCHES:
        return None
    matrix, fits = cv2.estimateAffine2D(
        _xy(a.place[i]), _xy(b.place[j]), ransacReprojThreshold=TOLERANCE, maxIters=200
    )
    if matrix is None or not np.isfinite(matrix).all():
        return None
    longest, shortest = np.linalg.svd(matrix[:, :2], compute_uv=False)
    is_plausible = shortest > 0.2 and longest < min(5, 2.5 * shortest)
    i = i[fits[:, 0] > 0]
    i = i[np.unique(a.place[i].round(), return_index=True)[1]]  # one place may have two headings
    if not is_plausible or len(i) < LEAST_MATCHES:
        return None
    inside = a.cover > 0.99
    has_no_green = inside.sum() < LEAST_IN_PLANT and len(i) >= MANY_MATCHES
    return Alignment(matrix, len(i), bool(inside[i].sum() >= LEAST_IN_PLANT or has_no_green))
