"""A labelled set of images, read from disk only when they are asked for."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from plantbench.data.images import read_mask, read_rgb
from plantbench.data.preprocess import square_around
from plantbench.errors import InputError

SYNTHETIC_MARK = "SYNTHETIC.txt"


class Sample(NamedTuple):
    file: str  # relative to the data set's folder
    label: str
    group: str  # samples of one group never fall on both sides of a strict split
    box: tuple[int, int, int, int] | None = None  # x, y, width, height
    mask: str | None = None


class _Crops(Sequence):
    """One array for each sample. The last photograph is kept, since its boxes come together."""

    def __init__(self, root: Path, files: list, boxes: list, read: Any) -> None:
        self._root, self._files, self._boxes, self._read = root, files, boxes, read
        self._last: tuple[str, np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        file, box, last = self._files[index], self._boxes[index], self._last
        if file is None:
            return None
        if last is None or last[0] != file:
            last = self._last = file, self._read(self._root / file)
        return (last[1] if box is None else last[1][square_around(*box)]).copy()


@dataclass(frozen=True)
class Dataset:
    source: Path  # the folder or table that it was loaded from
    samples: list[Sample]

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def root(self) -> Path:
        return self.source if self.source.is_dir() else self.source.parent

    @property
    def name(self) -> str:
        return self.root.parent.name if self.root.name == "images" else self.root.name

    @property
    def synthetic(self) -> bool:
        return (self.root / SYNTHETIC_MARK).exists()

    def _column(self, field: str) -> list:
        return [getattr(sample, field) for sample in self.samples]

    @cached_property
    def images(self) -> Sequence[np.ndarray]:
        """uint8 RGB (H, W, 3): the square around a sample's box, or else its whole file."""
        return _Crops(self.root, self._column("file"), self._column("box"), read_rgb)

    @cached_property
    def masks(self) -> Sequence[np.ndarray | None]:
        """uint8 (H, W), cut like the images; None for a sample that has no mask."""
        return _Crops(self.root, self._column("mask"), self._column("box"), read_mask)

    @cached_property
    def labels(self) -> np.ndarray:
        return np.array(self._column("label"))

    @cached_property
    def groups(self) -> np.ndarray:
        """Group names. Groups that share a photograph, under any file name, become the first."""
        names, group = np.unique(self._column("group"), return_inverse=True)
        contents, content = np.unique(self._contents, return_inverse=True)
        size = len(names) + len(contents)
        links = coo_array((np.ones(len(self)), (group, len(names) + content)), shape=(size, size))
        merged = connected_components(links, directed=False)[1][: len(names)]
        return names[np.unique(merged, return_index=True)[1]][merged[group]]

    def _file_hashes(self, field: str) -> list[str]:
        def digest(file: str) -> str:
            try:
                with (self.root / file).open("rb") as stream:
                    return hashlib.file_digest(stream, "sha256").hexdigest()
            except OSError as error:
                raise InputError(f"Can't read {self.root / file}: {error.strerror}.") from None

        digests = {file: digest(file) for file in dict.fromkeys(self._column(field)) if file}
        return [digests.get(file, "") for file in self._column(field)]

    @cached_property
    def _contents(self) -> list[str]:
        return self._file_hashes("file")

    @cached_property
    def image_hash(self) -> str:
        """Changes with any pixel, box or the order; not with labels, names or location."""
        return _sha256(list(zip(self._contents, self._column("box"), strict=True)))

    @cached_property
    def image_and_mask_hash(self) -> str:
        return _sha256([self.image_hash, self._file_hashes("mask")])

    @cached_property
    def label_hash(self) -> str:
        return _sha256([self._column("file"), self.labels.tolist(), self.groups.tolist()])

    def check_images(self, need_colour: bool = False) -> None:
        """Decode every photograph and mask, and raise InputError at the first fault."""
        masks = filter(None, self._column("mask"))
        boxes: dict[str, list] = {}
        for sample in self.samples:
            boxes.setdefault(sample.file, []).extend([sample.box] if sample.box else [])

        def check(file: str) -> None:
            rgb = read_rgb(self.root / file)
            height, width = rgb.shape[:2]
            for x, y, w, h in boxes[file]:
                if x < 0 or y < 0 or x + w > width or y + h > height:
                    raise InputError(
                        f"The box x={x}, y={y}, w={w}, h={h} lies outside its photograph, "
                        f"{self.root / file}, which is {width}×{height}."
                    )
            if need_colour and all(np.array_equal(rgb[..., 1], rgb[..., c]) for c in (0, 2)):
                raise InputError(
                    f"{self.root / file} is grey, so its excess green is zero everywhere. "
                    "Use --set 'images.colour=\"rgb\"'."
                )

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(check, boxes))
            list(pool.map(lambda mask: read_mask(self.root / mask).shape, masks))


def _sha256(value: list) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
