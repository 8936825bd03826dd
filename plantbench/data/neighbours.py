"""Nearest neighbours, in time that grows in step with the number of points."""

from collections.abc import Iterator

import numpy as np

BRANCHES, SAMPLED, ROUNDS = 64, 40, 3  # SAMPLED for each branch
AT_ONCE = 2**22  # distances


def _blocks(points: np.ndarray, among: np.ndarray) -> Iterator[np.ndarray]:
    """Squared distances, for some of the points at a time."""
    among = among.astype(np.float32)
    theirs, size = np.square(among).sum(axis=1), max(1, AT_ONCE // len(among))
    for start in range(0, len(points), size):
        some = points[start : start + size].astype(np.float32)
        squares = (-2 * some) @ among.T
        squares += theirs
        squares += np.square(some).sum(axis=1, keepdims=True)
        yield squares


def nearest(points: np.ndarray, among: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """(N, count), nearest first: their places in `among`, and their distances. It is exact."""
    places, distances = [], []
    for squares in _blocks(points, among):
        rows, found, least = np.arange(len(squares)), [], []
        for _ in range(count):  # for a few, far quicker than sorting
            found.append(best := squares.argmin(axis=1))
            least.append(squares[rows, best])
            squares[rows, best] = np.inf
        places.append(np.transpose(found))
        distances.append(np.sqrt(np.maximum(np.transpose(least), 0)))
    return np.concatenate(places), np.concatenate(distances)


def _branches(points: np.ndarray, rows: np.ndarray, count: int) -> list[np.ndarray]:
    """The rows, parted by k-means."""
    sample = points[np.random.default_rng(0).choice(rows, count * SAMPLED)].astype(np.float32)
    centres = sample[:count]
    for _ in range(ROUNDS):
        members = np.arange(count)[:, None] == nearest(sample, centres, 1)[0].T
        centres = members @ sample / np.maximum(members.sum(axis=1, keepdims=True), 1)
    parts = np.array_split(rows, 1 + len(rows) * BRANCHES // AT_ONCE)
    branch = np.concatenate([nearest(points[part], centres, 1)[0][:, 0] for part in parts])
    return [rows[branch == each] for each in np.unique(branch)]


def _cells(points: np.ndarray, rows: np.ndarray, most: int) -> Iterator[np.ndarray]:
    if len(rows) <= most:
        yield rows
        return
    branches = _branches(points, rows, min(BRANCHES, 1 + 2 * len(rows) // most))
    for branch in branches if len(branches) > 1 else np.array_split(rows, 2):  # all are equal
        yield from _cells(points, branch, most)


def neighbours(points: np.ndarray, count: int, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """As `nearest`, among the other points. Each looks only within a cell of at most so many.

    Where there are too few, the distance is infinite.
    """
    places = np.zeros((len(points), count), dtype=np.int32)
    distances = np.full((len(points), count), np.inf, dtype=np.float32)
    for rows in _cells(points, np.arange(len(points)), cell) if len(points) else ():
        found, far = nearest(points[rows], points[rows], count + 1)
        far[found == np.arange(len(rows))[:, None]] = np.inf  # itself, which needn't come first
        others = np.argsort(far, kind="stable")[:, :count]
        places[rows] = rows[np.take_along_axis(found, others, axis=1)]
        distances[rows] = np.take_along_axis(far, others, axis=1)
    return places, distances


def pairs_of(places: np.ndarray, distances: np.ndarray) -> list[list[int]]:
    """Each pair of `neighbours` once, with the lower first."""
    seeker, rank = np.nonzero(np.isfinite(distances))
    return np.unique(np.sort(np.c_[seeker, places[seeker, rank]]), axis=0).tolist()
