"""What the readers of all layouts share: finding photographs, and making samples of boxes."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from math import cos, radians, sin
from typing import NamedTuple

from plantbench.data.account import Account
from plantbench.data.dataset import Sample
from plantbench.data.images import read_header
from plantbench.data.layouts.locate import locate
from plantbench.data.layouts.tree import Tree, composed, stem_of, without_suffix
from plantbench.data.layouts.words import ANNOTATIONS, split_of
from plantbench.data.tables import CONTROL
from plantbench.errors import InputError

# A box is clipped if it is this many pixels or this share of the photograph over the edge, or has
# this share inside. Any other was drawn on another image.
OVERHANG, OVERHANG_SHARE, INSIDE = 5, 0.05, 0.75
TWINS = ("images", "JPEGImages", "Images")
SLIVERS = "Boxes under a pixel wide"
UNREADABLE = (OSError, ValueError, TypeError, AttributeError, OverflowError, SyntaxError)
Found = dict[str, list[Sample]]  # by the file that they come from
Finder = Callable[[str, str], str | None]


class Reading:
    """One layout's attempt at a folder."""

    def __init__(self, tree: Tree, image_types: Sequence[str]) -> None:
        self.tree, self.image_types, self.account = tree, image_types, Account()
        self.used: set[str] = set()  # files beside the layout's own, like lists of classes
        self.mentioned: set[str] = set()  # images, whether or not they have a label
        self.splits: list[tuple[str, str, str]] = []  # who says it, a folder or a list, its split
        self.lists: list[str] = []  # of images, from which the split was taken
        self.header = cache(lambda file: read_header(tree.root / file))

    @contextmanager
    def of(self, file: str, kind: str) -> Iterator[None]:
        """Whatever goes wrong in here is noted as a fault of that file."""
        with self.account.trying():
            start = f"Can't read {self.tree.root}/{file} as {kind}"
            try:
                yield
            except InputError:
                raise
            except KeyError as error:
                raise InputError(f"{start}: {error} is missing.") from None
            except UnicodeError:
                raise InputError(f"{start}: it isn't UTF-8. Save it as that.") from None
            except UNREADABLE as error:
                raise InputError(f"{start}: {' '.join(str(error).split())}") from None

    def finder(self, source: str, names: Iterable[str], masks: bool = False) -> Finder:
        """From a place, for messages, and one of the names to its file; None for one to ignore."""
        tree, found = self.tree, locate(self.tree, source, names, masks)

        def find(place: str, name: str) -> str | None:
            files = found[name]
            if len(files) > 1:
                raise InputError(f"{place} could mean the image {files[0]!r} or {files[1]!r}.")
            if tree.ignores(files[0] if files else name.replace("\\", "/")):
                return None
            if not files:
                namesakes = tree.by_stem.get(stem_of(name))
                aside = f" ({namesakes[0]!r} isn't where the others are.)" if namesakes else ""
                raise InputError(f"{place} names the image {name!r}, which is missing.{aside}")
            self.mentioned.add(files[0])
            return files[0]

        return find

    def own_photographs(self, files: Iterable[str]) -> dict[str, Callable[[], str | None]]:
        """For files that are each named after their image: a call that finds it."""
        folders: dict[str, dict[str, str]] = {}
        for file in files:
            folder, name = posixpath.split(without_suffix(file))
            folders.setdefault(folder, {})[file] = name
        calls: dict[str, Callable[[], str | None]] = {}
        for folder, names in folders.items():
            # By custom the images lie in a twin of the folder, or else beside these files.
            homes = [re.sub(rf"(?i)\b({'|'.join(ANNOTATIONS)})\b", each, folder) for each in TWINS]
            held = (
                home for home in homes if any(self.tree.in_folder(home, n) for n in names.values())
            )
            find = self.finder(posixpath.join(next(held, folder), "_"), names.values())
            calls |= {f: partial(find, str(self.tree.root / f), name) for f, name in names.items()}
        return calls

    def whole(self, place: str, photo: str, label: str) -> Sample:
        if not label.strip() or CONTROL.search(label) or label.startswith(('[{"', '{"')):
            raise InputError(f"{place} has {label[:60]!r} for its class's name.")
        return Sample(photo, composed(label.strip()), photo, split=split_of(photo))

    def boxed(
        self,
        place: str,
        photo: str,
        label: str,
        corners: Sequence[float],
        drawn_on: Sequence[int] = (0, 0),
    ) -> list[Sample]:
        """One sample, or none for a sliver. `drawn_on` is the size that the tool saw, if known."""
        sample, header = self.whole(place, photo, label), self.header(photo)
        if tuple(drawn_on) == header.stored_size != header.size:
            corners = header.upright(corners)
        elif all(drawn_on) and tuple(drawn_on) != header.size:
            raise InputError(
                f"{place} has boxes for an image of {tuple(drawn_on)}, but {photo} is "
                f"{header.size}."
            )
        drawn = [round(edge) for edge in corners]
        x, y, w, h = *drawn[:2], drawn[2] - drawn[0], drawn[3] - drawn[1]
        if min(w, h) < 0:
            raise InputError(f"{place}: a box in {photo} ends before it starts (w={w}, h={h}).")
        sides = header.size * 2
        clipped = [min(max(edge, 0), side) for edge, side in zip(drawn, sides, strict=True)]
        width, height = clipped[2] - clipped[0], clipped[3] - clipped[1]
        slight = all(
            abs(before - after) <= max(OVERHANG, OVERHANG_SHARE * side)
            for before, after, side in zip(drawn, clipped, sides, strict=True)
        )
        if not slight and width * height < INSIDE * max(1, w * h):
            turn = " once EXIF has turned it upright" if header.size != header.stored_size else ""
            raise InputError(
                f"{place}: the box x={x}, y={y}, w={w}, h={h} lies outside its photograph, "
                f"{photo}, which is {header.size[0]}×{header.size[1]}{turn}."
            )
        if min(width, height, corners[2] - corners[0] + 0.01, corners[3] - corners[1] + 0.01) < 1:
            self.account.pass_over(SLIVERS, [f"{sample.label} in {photo}"])
            return []
        return [sample._replace(box=(clipped[0], clipped[1], width, height))]


class Layout(NamedTuple):
    name: str
    find: Callable[[Tree], list[str]]  # the files that seem to be its own
    read: Callable[[Reading, list[str]], Found]


def one_by_one(
    samples_in: Callable[[Reading, str], list[Sample]], kind: str
) -> Callable[[Reading, list[str]], Found]:
    """The `read` of a layout whose files each stand alone."""

    def read(reading: Reading, files: list[str]) -> Found:
        found = {}
        for file in files:
            with reading.of(file, kind):
                found[file] = samples_in(reading, file)
        return found

    return read


def around(points: Sequence[float]) -> list[float]:
    """The corners of the box around x, y, x, y and so on."""
    xs, ys = points[::2], points[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def around_turned(corners: Sequence[float], degrees: float) -> list[float]:
    """The corners of the box around one that is turned about its centre."""
    left, top, right, bottom = corners
    if not degrees:
        return [left, top, right, bottom]
    along, across = abs(cos(radians(degrees))), abs(sin(radians(degrees)))
    x, y, w, h = (left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2
    w, h = along * w + across * h, across * w + along * h
    return [x - w, y - h, x + w, y + h]
