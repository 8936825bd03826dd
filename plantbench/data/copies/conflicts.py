"""Copies whose labels differ."""

from collections.abc import Iterator

import numpy as np

from plantbench.data.dataset import Box, Dataset, Sample
from plantbench.data.images import read_header

SAME_PLACE = 0.03  # of a photograph's side, between two boxes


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
