"""Copies of one photograph: saved again, resized, brightened, mirrored or turned by quarters."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from plantbench.data.dataset import Box, Dataset, Sample
from plantbench.data.groups import components
from plantbench.data.images import for_each_image, read_header

SIDE = 32  # of a thumbnail
NEIGHBOURS = 4  # candidates for each; a larger set of copies joins up through them
# Likeness is the correlation of the fine detail. A copy must stand out from the set's usual
# look-alikes, which are far closer among scans on white than among plants on soil.
LEAST_LIKENESS, SURE_LIKENESS, STANDS_OUT = 0.6, 0.93, 2.5
MOST_TINT = 0.02  # mean difference in each colour's share of a pixel
SAME_PLACE = 0.03  # of a photograph's side, between two boxes
BLOCK = 1024  # thumbnails at once
ALL_AGAINST_ALL, PER_LANDMARK, LANDMARKS_EACH = 10_000, 200, 8


def _thumbnails(data: Dataset, files: Sequence[str]) -> np.ndarray:
    def thumbnail(file: str) -> np.ndarray:
        image = data.photograph(file, least_side=8 * SIDE)
        return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))

    return np.array(list(for_each_image(thumbnail, data.root, files)))


def _detail(thumbnails: np.ndarray) -> np.ndarray:
    """Unit vectors in which faint texture counts nearly as much as a shared outline."""
    from scipy.ndimage import uniform_filter

    grey = thumbnails.mean(-1, dtype=np.float32)
    fine = grey - uniform_filter(grey, (1, 3, 3))
    fine /= uniform_filter(np.abs(fine), (1, 3, 3)) + 1
    return fine / np.maximum(np.linalg.norm(fine, axis=(1, 2), keepdims=True), 1)


def _poses(images: np.ndarray) -> Iterator[np.ndarray]:
    for mirrored in (images, images[:, :, ::-1]):
        yield from (np.rot90(mirrored, turns, (1, 2)) for turns in range(4))


def _nearest(points: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    """(N, count): for each of the points, the places of its nearest."""
    count, half_norm = min(count, len(among)), (among**2).sum(1) / 2
    return np.concatenate(
        [
            np.argpartition(half_norm - block @ among.T, count - 1)[:, :count].copy()
            for block in np.split(points, range(BLOCK // 4, len(points), BLOCK // 4))
        ]
    )


def _neighbours(points: np.ndarray) -> np.ndarray:
    """(N, NEIGHBOURS + 1). In a large set, each looks only among those near the same landmark."""
    if len(points) <= ALL_AGAINST_ALL:
        return _nearest(points, points, NEIGHBOURS + 1)
    rng = np.random.default_rng(0)
    landmarks = rng.choice(points, len(points) // PER_LANDMARK, replace=False)
    close = _nearest(points, landmarks, LANDMARKS_EACH)
    own = _nearest(points, landmarks, 1)[:, 0]
    found = np.repeat(np.arange(len(points))[:, None], NEIGHBOURS + 1, 1)
    for landmark in np.unique(own):
        seekers, among = own == landmark, np.flatnonzero((close == landmark).any(1))
        nearest = among[_nearest(points[seekers], points[among], NEIGHBOURS + 1)]
        found[seekers, : nearest.shape[1]] = nearest
    return found


def _summary(detail: np.ndarray) -> np.ndarray:
    """Which no pose changes."""
    from scipy.fft import dctn

    sizes = np.abs(dctn(detail, axes=(1, 2), norm="ortho")[:, :16, :16])
    return (sizes + sizes.swapaxes(1, 2))[:, *np.triu_indices(16)]


def likeness(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs of similar thumbnails, and how alike each is in its best pose: 1 for a copy."""
    detail = _detail(thumbnails)
    neighbours = _neighbours(_summary(detail))
    pairs = np.array([np.indices(neighbours.shape)[0].ravel(), neighbours.ravel()])
    pairs, best = pairs[:, pairs[0] != pairs[1]], []
    for a, b in np.split(pairs, range(BLOCK, pairs.shape[1], BLOCK), axis=1):
        first = detail[a]
        by_pose = np.array([np.einsum("nij,nij->n", first, pose) for pose in _poses(detail[b])])
        alike = by_pose.max(0)
        for i in np.flatnonzero(alike >= LEAST_LIKENESS):  # and of the same colours?
            posed = list(_poses(thumbnails[b[i]][None]))[by_pose[:, i].argmax()]
            x, y = ((t + 8.0) / (t + 8.0).sum(-1, keepdims=True) for t in (thumbnails[a[i]], posed))
            alike[i] *= np.abs(x - y).mean() <= MOST_TINT
        best.append(alike)
    return pairs[0], pairs[1], np.concatenate(best)


def first_copies(data: Dataset) -> np.ndarray:
    """For each sample, the place of the first that comes from the same photograph."""
    files, hashes = data.column("file"), data.file_hashes("file")
    _, first, content = np.unique(hashes, return_index=True, return_inverse=True)
    a, b, alike = likeness(_thumbnails(data, [files[i] for i in first]))
    usual = np.median(alike) if len(alike) else 0
    near = alike >= np.clip(STANDS_OUT * usual, LEAST_LIKENESS, SURE_LIKENESS)
    everyone = np.arange(len(files))
    return components(
        len(files), np.r_[everyone, first[a[near]]], np.r_[first[content], first[b[near]]]
    )


def copies(data: Dataset, copy_of: np.ndarray | None) -> list[list[Sample]]:
    """The samples of each photograph: by `copy_of`, or else by their files' bytes."""
    sets: dict[object, list[Sample]] = {}
    marks = data.file_hashes("file") if copy_of is None else copy_of
    for sample, mark in zip(data.samples, marks, strict=True):
        sets.setdefault(mark, []).append(sample)
    return list(sets.values())


def _place(data: Dataset, file: str, box: Box | None) -> list[float]:
    """How far a box is from the centre, and its sides: the same at any size, and in any pose."""
    if box is None:
        return [0, 0, 1, 1]
    x, y, w, h = np.divide(box, read_header(data.root / file).size * 2)
    return [*sorted([abs(x + w / 2 - 0.5), abs(y + h / 2 - 0.5)]), *sorted([w, h])]


def _alike(data: Dataset, samples: list[Sample]) -> Iterator[list[Sample]]:
    """Of one photograph's samples, the sets that could show the same part of it."""
    if len({sample.file for sample in samples}) == 1:
        places = np.array([sample.box or (0, 0, 0, 0) for sample in samples])
    else:
        places = np.array([_place(data, sample.file, sample.box) for sample in samples])
    left = np.arange(len(samples))
    while len(left):
        near = np.abs(places[left] - places[left[0]]).max(1) <= SAME_PLACE
        yield [samples[i] for i in left[near]]
        left = left[~near]


def conflicts(data: Dataset, copy_of: np.ndarray | None) -> list[list[list[str]]]:
    """The file and label of each image, in the sets of copies whose labels differ."""
    found = []
    for samples in (each for each in copies(data, copy_of) if len({s.label for s in each}) > 1):
        for alike in _alike(data, samples):
            by_file = {sample.file: set[str]() for sample in alike}
            for sample in alike:
                by_file[sample.file].add(sample.label)
            drawn = {(sample.file, sample.box) for sample in alike}
            labelled_twice = len({(s.file, s.box, s.label) for s in alike}) > len(drawn)
            if labelled_twice or len(set(map(frozenset, by_file.values()))) > 1:
                found.append([[sample.file, sample.label] for sample in alike])
    return found
