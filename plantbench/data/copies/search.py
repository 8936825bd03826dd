"""Finding the copies in a data set, and such second shots as stand out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from plantbench.data.copies import candidates
from plantbench.data.copies.keypoints import (
    LEAST_MATCHES,
    MANY_MATCHES,
    Keypoints,
    aligned,
    keypoints,
    shrunk,
)
from plantbench.data.copies.overlay import grey, is_copy
from plantbench.data.copies.thumbnails import alike_frames, frame_to_frame, thumbnail
from plantbench.data.dataset import Dataset
from plantbench.data.groups import components
from plantbench.data.images import for_each_image
from plantbench.plumbing.shelf import Shelf

DECODED_SIDE = 256
CROWD = 3  # copies
STANDS_OUT = 2  # times as many matches as chance gives
Pair = tuple[int, int]
Matches = dict[Pair, tuple[int, bool]]  # how many keypoints match, and whether the plant's do


class Firsts(NamedTuple):
    """For each image, the place of the first that shows the same."""

    sure: np.ndarray
    likely: np.ndarray  # also with second shots that have few matches, of which some are wrong


class Described(NamedTuple):
    jpeg: np.ndarray  # a fifth of the pixels' size
    keypoints: Keypoints
    colours: np.ndarray
    thumbnail: np.ndarray

    @property
    def pixels(self) -> np.ndarray:
        return np.asarray(cv2.imdecode(self.jpeg, cv2.IMREAD_COLOR))


def described(rgb: np.ndarray) -> Described:
    small = shrunk(rgb)
    _, jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 95])
    return Described(jpeg, keypoints(small), candidates.colours(small), thumbnail(grey(small)))


def _join_copies(
    images: Sequence[Described], rows: list[int], sets: DisjointSet, matches: Matches
) -> None:
    """Among these rows. It adds to `sets` and to `matches`."""
    for i, j, pose in alike_frames([images[row].thumbnail for row in rows]):
        if not sets.connected(a := rows[i], b := rows[j]):
            first, second = images[a].pixels, images[b].pixels
            if is_copy(first, second, frame_to_frame(first, second, pose)):
                sets.merge(a, b)

    proposed = candidates.by_keypoints(lambda i: images[rows[i]].keypoints, len(rows))
    # A rig may have most of the keypoints.
    proposed += candidates.by_keypoints(lambda i: images[rows[i]].keypoints.on_plant(), len(rows))
    proposed += candidates.by_colours(np.array([images[row].colours for row in rows]))
    for i, j, mirrored in dict.fromkeys(proposed):
        if sets.connected(a := rows[i], b := rows[j]):
            continue
        ours, theirs = images[a], images[b]
        if found := aligned(ours.keypoints, theirs.keypoints, mirrored):
            matches[a, b] = max((found.matches, found.is_of_plant), matches.get((a, b), (0, False)))
            if is_copy(ours.pixels, theirs.pixels, found.matrix, found.matches < MANY_MATCHES):
                sets.merge(a, b)


def _second_shots(matches: Matches, sets: DisjointSet) -> Iterator[tuple[int, Pair]]:
    """With their matches: pairs that match far better than either matches nearly any other.

    Leaves of one shape, or plants before one rig, all match each other about as well.
    """
    partners: dict[int, dict[int, int]] = defaultdict(dict)
    for pair, (count, _) in matches.items():
        a, b = sets[pair[0]], sets[pair[1]]
        if a != b:
            partners[a][b] = partners[b][a] = max(count, partners[a].get(b, 0))

    def by_chance(image: int, partner: int) -> int:
        """The second best of the others, since a third shot may be the best."""
        others = [count for other, count in partners[image].items() if other != partner]
        least = LEAST_MATCHES * min(2, sets.subset_size(image))  # each copy had its own chance
        return sorted([*others, least, least])[-2]

    for pair, (count, is_of_plant) in matches.items():
        a, b = sets[pair[0]], sets[pair[1]]
        stands_out = count >= STANDS_OUT * max(by_chance(a, b), by_chance(b, a))
        if stands_out and is_of_plant:
            yield count, pair


def _firsts(sets: DisjointSet) -> np.ndarray:
    everyone = np.arange(len(sets))
    return components(len(sets), everyone, np.array([sets[each] for each in everyone]))


def first_alike(images: Iterable[Described]) -> Firsts:
    with Shelf(images) as kept:
        rows, matches = list(range(len(kept))), Matches()
        sets = DisjointSet(rows)
        while True:
            _join_copies(kept, rows, sets, matches)
            # Many close copies crowd out the others, so one of each set then looks again.
            leaders, sizes = np.unique([sets[row] for row in rows], return_counts=True)
            rows = leaders.tolist()
            if sizes.max() <= CROWD:
                break
    shots, found = list(_second_shots(matches, sets)), []
    for least in (MANY_MATCHES, 0):
        for a, b in (pair for count, pair in shots if count >= least):
            sets.merge(a, b)
        found.append(_firsts(sets))
    return Firsts(*found)


def first_copies(data: Dataset) -> Firsts:
    """Of its samples, by their whole photographs."""
    files, everyone = data.column("file"), np.arange(len(data))
    _, first, content = np.unique(data.file_hashes("file"), return_index=True, return_inverse=True)

    def describe(file: str) -> Described:
        return described(np.asarray(data.photograph(file, DECODED_SIDE)))

    found = first_alike(for_each_image(describe, data.root, [files[i] for i in first]))
    return Firsts(*(components(len(data), everyone, first[each[content]]) for each in found))
