"""Finding the images that a table or an annotation names.

Exports often name an image by a path on another machine, or by its bare name. All the names of one
source must then be found in the same way, so that a namesake never stands in for a missing image.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from plantbench.data.images import SUFFIXES
from plantbench.data.layouts import words
from plantbench.data.layouts.tree import Tree, composed, stem_of


class Match(NamedTuple):
    file: str
    base: str  # the folders above the part that it shares with the name
    shared: int  # parts of the path
    whole: bool  # whether that is all of the name
    same_suffix: bool


def _path(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


def _beside(tree: Tree, home: str, name: str) -> list[str]:
    file = posixpath.normpath(posixpath.join(home, _path(name)))
    try:
        if (tree.root / file).is_file():
            return [file]
    except OSError:  # a name that no file could have
        return []
    if file.lower().endswith(SUFFIXES):
        return []
    found = tree.in_folder(*posixpath.split(file))
    return [each for each in found if not tree.ignores(each)] or found[:1]


def _matches(tree: Tree, name: str) -> list[Match]:
    *folders, last = composed(_path(name)).casefold().split("/")
    folders, found = [each for each in folders if each != ".."], []
    for file in tree.by_stem.get(stem_of(last), ()):
        *own, own_last = file.split("/")
        left = folders.copy()
        while own and left and composed(own[-1]).casefold() == left[-1]:
            del own[-1], left[-1]
        same_suffix = composed(own_last).casefold() == last or not last.endswith(SUFFIXES)
        found.append(Match(file, "/".join(own), len(folders) - len(left), not left, same_suffix))
    return found


def _likeness(source: str, base: str) -> tuple[bool, bool, int, bool]:
    """How likely the images of `source` are to lie in the folder `base`."""
    split = words.split_of_listing(source)
    source_words = {*source.split("/"), *re.split(r"[/_.-]", source)}
    source_words = {word for word in source_words if word.lower() not in words.ANNOTATIONS}
    folders = [folder for folder in base.split("/") if not words.split_named(folder)]
    return (
        base == posixpath.dirname(source),
        bool(split) and words.split_of(base + "/") == split,
        len(source_words & set(filter(None, folders))),
        bool(folders) and words.names_images(folders[-1]),
    )


def locate(
    tree: Tree, source: str, names: Iterable[str], masks: bool = False
) -> dict[str, list[str]]:
    """The files that each name could stand for: one, if all is well."""
    home = posixpath.dirname(source)
    found = {name: _beside(tree, home, name) for name in dict.fromkeys(names)}
    matches = {name: _matches(tree, name) for name, files in found.items() if not files}
    if not matches:
        return found

    def keep(wanted: set) -> None:
        for name, each in matches.items():
            matches[name] = [match for match in each if match in wanted]

    if len(matches) < len(found):  # the others may only be spelled in another letter case
        everything = (match for each in matches.values() for match in each)
        keep({m for m in everything if m.base == home and m.whole and m.same_suffix})
    else:
        keep(_best(tree, source, [m for each in matches.values() for m in each], masks))
    for name, each in matches.items():
        files = [match.file for match in each]
        found[name] = [file for file in files if not tree.ignores(file)] or files[:1]
    # Two paths that lead to one file were two photographs.
    paths = {(files[0], _path(name)) for name, files in found.items() if len(files) == 1}
    claims = Counter(file for file, _ in {(file, posixpath.dirname(p)) for file, p in paths})
    return {
        name: [] if name in matches and files and claims[files[0]] > 1 else files
        for name, files in found.items()
    }


def _best(tree: Tree, source: str, matches: list[Match], masks: bool) -> set[Match]:
    """Those that are found in the one best way."""
    folders = tree.image_folders
    if not masks and not all(map(words.holds_masks, folders)):
        matches = [m for m in matches if not words.holds_masks(posixpath.dirname(m.file))]
    if not masks:  # which may also lie among the annotations, under their photographs' names
        matches = [
            m for m in matches if not words.ANNOTATIONS & {*m.base.lower().split("/")}
        ] or matches
    split = words.split_of_listing(source)
    if split and any(words.split_of(folder + "/") == split for folder in folders):
        matches = [m for m in matches if words.split_of(m.file) in (split, "")]
    likeness = {base: _likeness(source, base) for base in {match.base for match in matches}}

    def rank(match: Match) -> tuple:
        closeness = 0 if match.whole else match.shared
        as_mask = masks and words.holds_masks(match.base)
        return match.whole, closeness, as_mask, match.same_suffix, likeness[match.base]

    ignored = {match for match in matches if tree.ignores(match.file)}
    best = max((rank(match) for match in matches if match not in ignored), default=None)
    return ignored | {match for match in matches if rank(match) == best}
