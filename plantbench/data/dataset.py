"""A labelled set of images, read from disk only when they are asked for."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plantbench.data.duplicates import joined
from plantbench.data.images import read_header, read_mask, read_rgb
from plantbench.data.preprocess import square_around
from plantbench.errors import InputError

SYNTHETIC_MARK = "SYNTHETIC.txt"
LARGEST_INPUT = 512  # pixels on a side
Box = tuple[int, int, int, int]  # x, y, width, height


class Sample(NamedTuple):
    file: str  # relative to the data set's folder
    label: str
    group: str  # samples of one group never fall on both sides of a strict split
    box: Box | None = None
    mask: str | None = None
    split: str = ""  # "train" or "test", where the data set has its own split
    author: str = ""


class _Crops(Sequence):
    """One array for each sample. The last photograph is kept, since its boxes come together."""

    def __init__(self, samples: list[Sample], read: Callable[[Sample], np.ndarray | None]) -> None:
        self._samples, self._read = samples, read
        self._last: tuple[Any, np.ndarray | None] = None, None

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        sample, (files, whole) = self._samples[index], self._last
        if files != (sample.file, sample.mask):
            _, whole = self._last = (sample.file, sample.mask), self._read(sample)
        if whole is None:
            return None
        return (whole if sample.box is None else whole[square_around(*sample.box)]).copy()


@dataclass(frozen=True)
class Dataset:
    root: Path
    samples: list[Sample] = field(repr=False)
    least_side: int | None = None
    _digests: dict[str, str] = field(default_factory=dict, repr=False, compare=False)  # by file

    def __len__(self) -> int:
        return len(self.samples)

    def subset(self, index: Iterable[int]) -> "Dataset":
        return replace(self, samples=[self.samples[i] for i in index])

    def reduced(self) -> "Dataset":
        """With large JPEGs decoded at a scale that is still more than any model takes."""
        return replace(self, least_side=LARGEST_INPUT)

    @property
    def name(self) -> str:
        return self.root.parent.name if self.root.name == "images" else self.root.name

    @property
    def synthetic(self) -> bool:
        return (self.root / SYNTHETIC_MARK).exists()

    def column(self, name: str) -> list:
        return [getattr(sample, name) for sample in self.samples]

    @cached_property
    def images(self) -> Sequence[np.ndarray]:
        """uint8 RGB (H, W, 3): the square around a sample's box, or else its whole file."""
        return _Crops(
            self.samples, lambda s: read_rgb(self.root / s.file, None if s.box else self.least_side)
        )

    @cached_property
    def masks(self) -> Sequence[np.ndarray | None]:
        """uint8 (H, W), cut like the images; None for a sample that has no mask."""
        root = self.root
        return _Crops(
            self.samples, lambda s: read_mask(root / s.mask, root / s.file) if s.mask else None
        )

    @cached_property
    def labels(self) -> np.ndarray:
        return np.array(self.column("label"))

    @cached_property
    def groups(self) -> np.ndarray:
        """Group names. Groups that share a photograph, under any file name, become the first."""
        return joined(np.array(self.column("group")), np.array(self.file_hashes("file")))

    @property
    def has_split(self) -> bool:
        return bool(self.samples[0].split)

    def sizes(self, index: Iterable[int]) -> np.ndarray:
        """(N, 2): the width and height of these images, from their files' headers."""
        files, sizes = dict[str, tuple[int, int]](), []
        for file, _, _, box, *_ in (self.samples[i] for i in index):
            width, height = files[file] = files.get(file) or read_header(self.root / file).size
            rows, columns = square_around(*box) if box else (slice(None), slice(None))
            sizes.append((len(range(width)[columns]), len(range(height)[rows])))
        return np.array(sizes)

    def file_hashes(self, column: str) -> list[str]:
        files = self.column(column)
        for file in (file for file in files if file and file not in self._digests):
            try:
                with (self.root / file).open("rb") as stream:
                    self._digests[file] = hashlib.file_digest(stream, "sha256").hexdigest()
            except OSError as error:
                raise InputError(f"Can't read {self.root / file}: {error.strerror}.") from None
        return [self._digests.get(file, "") for file in files]

    @cached_property
    def image_hash(self) -> str:
        """Changes with any pixel, box or the order; not with labels, names or location."""
        return _sha256(list(zip(self.file_hashes("file"), self.column("box"), strict=True)))

    @cached_property
    def image_and_mask_hash(self) -> str:
        return _sha256([self.image_hash, self.file_hashes("mask")])

    @cached_property
    def label_hash(self) -> str:
        columns = map(self.column, ("file", "label", "split", "author"))
        return _sha256([*columns, self.groups.tolist()])

    def leaks(self, copy_of: np.ndarray | None = None) -> np.ndarray:
        """Training images that share a group or a photograph with one of its own test images."""
        test = np.array(self.column("split")) == "test"
        shared = self.column("group"), self.file_hashes("file") if copy_of is None else copy_of
        return ~test & np.any([np.isin(each, each[test]) for each in map(np.array, shared)], axis=0)

    def copies(self, copy_of: np.ndarray | None) -> list[list[Sample]]:
        """Sets of whole images that show one photograph: by `copy_of`, or else by their bytes."""
        sets: dict[Any, list[Sample]] = {}
        marks = self.file_hashes("file") if copy_of is None else copy_of
        for sample, mark in zip(self.samples, marks, strict=True):
            sets.setdefault((mark, sample.box), []).append(sample)
        return [each for each in sets.values() if len(each) > 1]

    def conflicts(self, copy_of: np.ndarray | None) -> list[list[list[str]]]:
        """The file and label of each image, in the sets of copies whose labels differ."""
        differing = (each for each in self.copies(copy_of) if len({s.label for s in each}) > 1)
        return [[[sample.file, sample.label] for sample in each] for each in differing]

    def faults(self, need_colour: bool = False) -> Iterator[tuple[str, InputError]]:
        """Decode every photograph and mask. Yields each file that has a fault, with the fault."""
        by_file: dict[str, list[Sample]] = {}
        for sample in self.samples:
            by_file.setdefault(sample.file, []).append(sample)

        def fault(file: str) -> InputError | None:
            try:
                _check(self.root, by_file[file], need_colour)
            except InputError as error:
                return error
            return None

        pool = ThreadPoolExecutor(4)
        try:
            found = zip(by_file, pool.map(fault, by_file), strict=True)
            yield from ((file, error) for file, error in found if error)
        finally:
            pool.shutdown(cancel_futures=True)


def _check(root: Path, samples: list[Sample], need_colour: bool) -> None:
    path = root / samples[0].file
    rgb = read_rgb(path, least_side=64)
    for x, y, w, h in filter(None, (sample.box for sample in samples)):
        width, height = (header := read_header(path)).size
        if x < 0 or y < 0 or x + w > width or y + h > height:
            turned = " once EXIF has turned it upright" * (header.size != header.stored_size)
            raise InputError(
                f"The box x={x}, y={y}, w={w}, h={h} lies outside its photograph, {path}, "
                f"which is {width}×{height}{turned}."
            )
    if need_colour and all(np.array_equal(rgb[..., 1], rgb[..., c]) for c in (0, 2)):
        raise InputError(
            f"{path} is grey, so its excess green is zero everywhere. "
            "Use --set 'images.colour=\"rgb\"'."
        )
    for mask in {sample.mask for sample in samples if sample.mask}:
        read_mask(root / mask, path)


def _sha256(value: list) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
