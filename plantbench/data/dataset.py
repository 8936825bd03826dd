"""A labelled set of images, read from disk only when they are asked for."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from PIL import Image

from plantbench.data.account import Account
from plantbench.data.classes import in_order
from plantbench.data.groups import joined
from plantbench.data.images import for_each_image, read_header, read_image
from plantbench.data.mask_files import read_mask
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
    others: tuple[tuple[str, str], ...] = ()  # its table's other columns, each with its cell


def cut_out(whole: Image.Image, box: Box | None) -> Image.Image:
    """The square around the box, as far as it is inside."""
    if box is None:
        return whole
    rows, columns = square_around(*box)
    right, bottom = min(columns.stop, whole.width), min(rows.stop, whole.height)
    return whole.crop((columns.start, rows.start, right, bottom))


class _Crops(Sequence):
    """One array for each sample. The last photograph is kept, since its boxes come together."""

    def __init__(self, samples: list[Sample], read: Callable[[Sample], Image.Image | None]) -> None:
        self._samples, self._read = samples, read
        self._last: tuple[Any, Image.Image | None] = None, None

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        sample = self._samples[index]
        wanted = sample.file, sample.mask, sample.box is None  # without a box it may be reduced
        last, whole = self._last
        if last != wanted:
            _, whole = self._last = wanted, self._read(sample)
        return None if whole is None else np.array(cut_out(whole, sample.box))


@dataclass(frozen=True)
class Dataset:
    root: Path
    samples: list[Sample] = field(repr=False)
    depth: int | None = None  # the bits that its 16-bit files use, if it has any
    least_side: int | None = None
    account: Account = field(default_factory=Account, repr=False, compare=False)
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
            self.samples, lambda s: self.photograph(s.file, None if s.box else self.least_side)
        )

    def photograph(self, file: str, least_side: int | None) -> Image.Image:
        return read_image(self.root / file, least_side, self.depth)

    @cached_property
    def masks(self) -> Sequence[np.ndarray | None]:
        """uint8 (H, W), cut like the images; None for a sample that has no mask."""
        root = self.root
        return _Crops(
            self.samples,
            lambda s: read_mask(root / s.mask, root / s.file, self.depth) if s.mask else None,
        )

    @cached_property
    def labels(self) -> np.ndarray:
        return np.array(self.column("label"))

    @cached_property
    def classes(self) -> list[str]:
        return in_order(self.column("label"))

    @cached_property
    def groups(self) -> np.ndarray:
        """Group names. Groups that share a photograph, under any file name, become the first."""
        return joined(np.array(self.column("group")), np.array(self.file_hashes("file")))

    @property
    def has_groups(self) -> bool:
        """Whether any were given. Else each photograph is its own."""
        return any(s.group not in (s.file, normalize("NFC", s.file)) for s in self.samples)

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

    def faults(self, need_colour: bool = False) -> Iterator[tuple[str, InputError]]:
        """Decode every photograph and mask. Yields each file that has a fault, with the fault."""
        masks = {sample.file: set[str]() for sample in self.samples}
        for sample in self.samples:
            masks[sample.file].update([sample.mask] if sample.mask else [])

        one_mask = Lock()  # at a time, since it takes many times its pixels' memory

        def faults_of(file: str) -> list[tuple[str, InputError]]:
            try:
                image = self.photograph(file, least_side=64)
                if need_colour and _is_grey(image):
                    raise InputError(
                        f"{self.root / file} is grey, so its excess green is zero everywhere. "
                        "Use --set 'images.colour=\"rgb\"'."
                    )
                for mask in sorted(masks[file]):
                    with one_mask:
                        read_mask(self.root / mask, self.root / file, self.depth)
            except InputError as error:
                return [(file, InputError(str(error)))]  # without a traceback, which holds pixels
            return []

        for found in for_each_image(faults_of, self.root, list(masks)):
            yield from found


def side_by_side(first: Dataset, second: Dataset) -> Dataset:
    """The photographs of both as one set, to look for copies between them."""
    samples = [
        Sample(str(data.root / each.file), each.label, each.group, each.box)
        for data in (first, second)
        for each in data.samples
    ]
    return Dataset(Path(), samples, first.depth or second.depth, first.least_side)


def _is_grey(image: Image.Image) -> bool:
    red, green, blue = image.split()
    return red == green == blue


def _sha256(value: list) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
