"""The files below a data set's folder, and what their places say."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath

from plantbench.data.images import SUFFIXES
from plantbench.errors import InputError

MOST_IMAGES = 200_000
HIDDEN = (".", "__MACOSX", "~$", "@eaDir")  # also Office's lock files and Synology's thumbnails
OUTPUT_MARKS = ("store/lock", "inspection.html")
SPLIT_WORDS = {"train": "train|training", "val": "val|valid|validation", "test": "test|testing"}


def composed(text: str) -> str:
    """macOS stores é as two characters, and most tables hold it as one."""
    return unicodedata.normalize("NFC", text)


def split_named(word: str) -> str:
    """ "train", "val" or "test" for the usual names of each, like Training or val2017; else ""."""
    matching = (k for k, names in SPLIT_WORDS.items() if re.fullmatch(rf"(?i)({names})\d*", word))
    return next(matching, "")


def split_of(file: str) -> str:
    """The split that a file's folders name."""
    return next(filter(None, map(split_named, file.split("/")[:-1])), "")


def refuse_too_many(count: int, where: Path) -> None:
    if count > MOST_IMAGES:
        raise InputError(f"{where} has more than {MOST_IMAGES:,} images, which is the limit.")


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def files(self) -> list[str]:
        """Relative to the root and sorted, without the hidden ones."""

        def refuse(error: OSError) -> None:
            raise InputError(f"Can't read {error.filename}: {error.strerror}.")

        found: list[tuple[str, ...]] = []
        images = 0
        for folder, folders, names in os.walk(self.root, onerror=refuse, followlinks=True):
            # An earlier run's output may lie among the data, and its figures are images too.
            folders[:] = [
                name
                for name in folders
                if not name.startswith(HIDDEN)
                and not any(Path(folder, name, mark).exists() for mark in OUTPUT_MARKS)
            ]
            parts = Path(folder).relative_to(self.root).parts
            found += [(*parts, name) for name in names if not name.startswith(HIDDEN)]
            images += sum(name.lower().endswith(SUFFIXES) for name in names)
            refuse_too_many(images // 2, self.root)  # half may be masks
        return ["/".join(parts) for parts in sorted(found)]

    def ending(self, *suffixes: str) -> list[str]:
        return [file for file in self.files if file.lower().endswith(suffixes)]

    @cached_property
    def images(self) -> list[str]:
        return self.ending(*SUFFIXES)

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        stems = defaultdict(list)
        for file in self.images:
            stems[composed(PurePosixPath(file).stem)].append(file)
        return stems

    def listed(self, place: str, name: str) -> str:
        """The file that a table names, relative to the root."""
        file = posixpath.normpath(name.replace("\\", "/"))
        for spelling in (file, composed(file), unicodedata.normalize("NFD", file)):
            if (self.root / spelling).is_file():
                return spelling
        raise InputError(f"{place} names the image {file!r}, which is missing.")

    def annotated_by(self, annotation: str, name: str) -> str:
        """The image called `name`, with any suffix, whose path is most like the annotation's."""
        wanted = PurePosixPath(composed(name.replace("\\", "/")))
        words = {*annotation.split("/")[:-1], *wanted.parts}
        words |= set(re.split(r"[_.]", PurePosixPath(annotation).stem))

        def likeness(file: str) -> tuple[int, int]:
            parts = composed(file).split("/")
            return len(words & set(parts)), -len(parts)

        files = self._by_stem.get(wanted.stem, [])
        # VOC and others keep masks of the same name beside their images.
        files = [f for f in files if not re.search(r"(?i)(mask|segmentation)[^/]*/", f)] or files
        if not files:
            raise InputError(f"{self.root / annotation} is for {name!r}, which is missing.")
        best, *others = sorted(files, key=likeness, reverse=True)
        if others and likeness(others[0]) == likeness(best):
            raise InputError(f"{self.root / annotation} could be for {best!r} or {others[0]!r}.")
        return best
