"""Copies of one photograph: saved again, resized, brightened, mirrored or turned by quarters."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from plantbench.data.images import read_rgb

SIDE = 32  # of a thumbnail
NEIGHBOURS = 4  # candidates for each; a larger set of copies joins up through them
# Likeness is the correlation of the fine detail. A copy must stand out from the set's usual
# look-alikes, which are far closer among scans on white than among plants on soil.
LEAST_LIKENESS, SURE_LIKENESS, STANDS_OUT = 0.6, 0.93, 2.5
MOST_TINT = 0.02  # mean difference in each colour's share of a pixel
BLOCK = 1024  # thumbnails at once


def _components(size: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For each of `size` items, the first that a chain of links a–b joins it to."""
    links = coo_array((np.ones(len(a)), (a, b)), shape=(size, size))
    component = connected_components(links, directed=False)[1]
    return np.unique(component, return_index=True)[1][component]


def joined(groups: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Each sample's group, where groups that have a value of `shared` in common are the first."""
    names, group = np.unique(groups, return_inverse=True)
    values, value = np.unique(shared, return_inverse=True)
    return names[_components(len(names) + len(values), group, len(names) + value)[group]]


def _thumbnail(path: Path) -> np.ndarray:
    image = Image.fromarray(read_rgb(path, least_side=8 * SIDE))
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))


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


def _candidates(detail: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs that are close in a summary which no pose changes."""
    from scipy.fft import dctn

    sizes = np.abs(dctn(detail, axes=(1, 2), norm="ortho")[:, :16, :16])
    summary = (sizes + sizes.swapaxes(1, 2))[:, *np.triu_indices(16)]
    count, half_norm = min(NEIGHBOURS + 1, len(summary)), (summary**2).sum(1) / 2
    nearest = [
        np.argpartition(half_norm - block @ summary.T, count - 1)[:, :count].copy()
        for block in np.split(summary, range(BLOCK // 4, len(summary), BLOCK // 4))
    ]
    return np.repeat(np.arange(len(summary)), count), np.concatenate(nearest).ravel()


def likeness(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs of similar thumbnails, and how alike each is in its best pose: 1 for a copy."""
    detail = _detail(thumbnails)
    pairs = np.array(_candidates(detail))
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


def first_copies(root: Path, files: Sequence[str], hashes: Sequence[str]) -> np.ndarray:
    """For each of the files, the place of the first that shows the same photograph."""
    _, first, content = np.unique(hashes, return_index=True, return_inverse=True)
    a, b, alike = likeness(np.array([_thumbnail(root / files[i]) for i in first]))
    usual = np.median(alike) if len(alike) else 0
    near = alike >= np.clip(STANDS_OUT * usual, LEAST_LIKENESS, SURE_LIKENESS)
    everyone = np.arange(len(files))
    return _components(
        len(files), np.r_[everyone, first[a[near]]], np.r_[first[content], first[b[near]]]
    )
