"""The files below a data set's folder."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

from plantbench.data.images import SUFFIXES, USUAL_SUFFIXES, is_image
from plantbench.errors import InputError
from plantbench.plumbing import outputs

MOST_IMAGES = 200_000
# Also Office's lock files, Synology's thumbnails, and what Windows leaves.
HIDDEN = (".", "__MACOSX", "~$", "@eaDir", "Thumbs.db", "desktop.ini")
RAW = (".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw", ".raw")
OTHER_PICTURES = (*RAW, ".psd", ".xcf", ".jxl", ".tga", ".exr", ".hdr", ".czi", ".nd2", ".lif")
NOT_PICTURES = (".txt", ".xml", ".json", ".csv", ".xmp", ".pdf")


def composed(text: str) -> str:
    """macOS stores é as two characters, and most tables hold it as one."""
    return unicodedata.normalize("NFC", text)


def stem_of(name: str) -> str:
    """A file's name for comparing: without its folders, its letter case and an image's suffix."""
    name = composed(name).casefold().replace("\\", "/").rpartition("/")[2]
    return name.rpartition(".")[0] if name.endswith(SUFFIXES) else name


def without_suffix(file: str) -> str:
    return posixpath.splitext(file)[0]


def matches(file: str, pattern: str) -> bool:
    """A pattern may match the file's path, its name, or any folder above it."""
    path = f"/{composed(file)}/"
    return f"/{pattern}/" in path or fnmatchcase(path, f"*/{pattern}/*")


def refuse_too_many(count: int, where: Path) -> None:
    if count > MOST_IMAGES:
        raise InputError(f"{where} has more than {MOST_IMAGES:,} images, which is the limit.")


class Tree:
    """Paths are relative to the root. Nothing is listed until it is asked for."""

    def __init__(
        self, root: Path, ignore: Sequence[str] = (), only: set[str] | None = None
    ) -> None:
        """With `only`, no other folder at the top is entered."""
        self.root, self._only = root, only
        paths = (posixpath.normpath(each).removeprefix(f"{root}/") for each in ignore)
        self.patterns = [composed(each).strip("/") for each in paths]
        self.own_output: list[str] = []  # these three are filled along with `files`
        self.dead_links: list[str] = []
        self.ignored: list[str] = []

    def ignores(self, file: str) -> bool:
        return any(matches(file, pattern) for pattern in self.patterns)

    @cached_property
    def files(self) -> list[str]:
        """Sorted, and without the hidden ones, those to ignore and plantbench's output."""
        self._image_count = 0
        files = self._below("", [self.root.resolve()])
        self.ignored = list(filter(self.ignores, files))
        return [file for file in files if not self.ignores(file)] if self.ignored else files

    def _below(self, folder: str, above: list[Path]) -> list[str]:
        try:
            with os.scandir(self.root / folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:
            if self.ignores(folder):
                return []
            raise InputError(f"Can't read {error.filename}: {error.strerror}.") from None
        ours = outputs.own_names(self.root / folder) if outputs.TELLING & entries.keys() else ()
        self._image_count += sum(name.lower().endswith(SUFFIXES) for name in entries)
        refuse_too_many(self._image_count // 2, self.root)  # half may be masks
        found = []
        for name in sorted(name for name in entries if not name.startswith(HIDDEN)):
            path, entry = posixpath.join(folder, name), entries[name]
            if name in ours:
                self.own_output.append(path)
            elif entry.is_symlink() and not Path(entry).exists():
                self.dead_links += [] if self.ignores(path) else [path]
            elif entry.is_file():
                found.append(path)
            elif not folder and self._only is not None and name not in self._only:
                continue
            elif entry.is_dir() and (real := Path(entry).resolve()) not in above:  # else a loop
                found += self._below(path, [*above, real])
        return found

    def ending(self, *suffixes: str) -> list[str]:
        return [file for file in self.files if file.lower().endswith(suffixes)]

    @cached_property
    def _usual_stems(self) -> set[str]:
        return set(map(without_suffix, self.ending(*USUAL_SUFFIXES)))

    def is_twin(self, file: str) -> bool:
        """Whether it is a phone's or a camera's original, beside the JPEG that was made of it."""
        original = file.lower().endswith((".heic", ".heif", *OTHER_PICTURES))
        return original and without_suffix(file) in self._usual_stems

    @cached_property
    def images(self) -> list[str]:
        def is_one(file: str) -> bool:
            if (lower := file.lower()).endswith(SUFFIXES):
                return not self.is_twin(file)
            return not lower.endswith(NOT_PICTURES + OTHER_PICTURES) and is_image(self.root / file)

        return list(filter(is_one, self.files))

    @cached_property
    def image_folders(self) -> set[str]:
        return set(map(posixpath.dirname, self.images))

    @cached_property
    def _by_place(self) -> dict[tuple[str, str], list[str]]:
        places = defaultdict(list)
        for stem, files in self.by_stem.items():
            for file in files:
                places[posixpath.dirname(file), stem].append(file)
        return places

    def in_folder(self, folder: str, stem: str) -> list[str]:
        return self._by_place.get((folder, stem_of(stem)), [])

    @property
    def unreadable_pictures(self) -> list[str]:
        return [file for file in self.ending(*OTHER_PICTURES) if not self.is_twin(file)]

    @cached_property
    def by_stem(self) -> dict[str, list[str]]:
        """The images, also those to ignore, so that what labels them isn't taken for a fault."""
        stems = defaultdict(list)
        for file in [*self.images, *(f for f in self.ignored if f.lower().endswith(SUFFIXES))]:
            stems[stem_of(file)].append(file)
        return dict(stems)

    def is_named_after_an_image(self, file: str) -> bool:
        return stem_of(without_suffix(file)) in self.by_stem

    def start_of(self, file: str, count: int = 2**16) -> str:
        """Enough of a file to tell what it is, whatever its encoding. Never to read labels from."""
        with suppress(OSError), (self.root / file).open("rb") as stream:
            return stream.read(count).decode("utf-8-sig", "replace").replace("\0", "")
        return ""

    @cached_property
    def xml_files(self) -> dict[str, list[str]]:
        """By their outermost tag."""
        tags = defaultdict(list)
        for file in self.ending(".xml"):
            unreadable = suppress(OSError, ValueError, LookupError, ElementTree.ParseError)
            with unreadable, (self.root / file).open("rb") as stream:
                tags[next(ElementTree.iterparse(stream, ["start"]))[1].tag].append(file)
        return tags
