"""Copies with the whole frame kept. These need no keypoints, and may be stretched any amount."""

from collections.abc import Iterator

import cv2
import numpy as np

from plantbench.data.neighbours import neighbours, pairs_of

SIDE, NEIGHBOURS, CELL = 32, 3, 8192
LEAST_LIKENESS = 0.6
# Quarter turns and mirrors, of x and y about the centre.
POSES = [np.diag([x, y])[::order] for x in (1, -1) for y in (1, -1) for order in (1, -1)]


def thumbnail(grey: np.ndarray) -> np.ndarray:
    """Of length 1. Faint texture counts in it nearly as much as a shared outline."""
    small = cv2.resize(grey.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    fine = small - cv2.blur(small, (3, 3))
    fine /= cv2.blur(np.abs(fine), (3, 3)) + 1
    return fine / max(float(np.linalg.norm(fine)), 1)


def _summary(detail: np.ndarray) -> np.ndarray:
    """Which no pose changes."""
    sizes = np.abs(cv2.dct(detail)[: SIDE // 2, : SIDE // 2])
    return (sizes + sizes.T)[np.triu_indices(SIDE // 2)]


def _order(pose: np.ndarray) -> np.ndarray:
    """The pixel that each pixel goes to."""
    middle, (y, x) = (SIDE - 1) / 2, np.indices((SIDE, SIDE)).reshape(2, -1)
    new_x, new_y = pose @ [x - middle, y - middle] + middle
    return (new_y * SIDE + new_x).astype(int)


def alike_frames(thumbnails: list[np.ndarray]) -> Iterator[tuple[int, int, np.ndarray]]:
    """Pairs, each with the pose that takes the first to the second."""
    orders = np.array([_order(pose) for pose in POSES])
    summaries = np.array([_summary(each) for each in thumbnails])
    for a, b in pairs_of(*neighbours(summaries, NEIGHBOURS, CELL)):
        by_pose = thumbnails[b].ravel()[orders] @ thumbnails[a].ravel()
        if by_pose.max() >= LEAST_LIKENESS:
            yield a, b, POSES[by_pose.argmax()]


def frame_to_frame(a: np.ndarray, b: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """(2, 3): from the x and y of image `a` to those of `b`."""
    size_a, size_b = np.array(a.shape[1::-1]), np.array(b.shape[1::-1])
    linear = size_b[:, None] * pose / size_a
    return np.c_[linear, (size_b - 1) / 2 - linear @ (size_a - 1) / 2]
