"""What a YOLO folder says about its boxes: the classes' names, the keypoints and the split."""

import posixpath
from itertools import combinations
from math import prod
from typing import Any, NamedTuple

import yaml

from plantbench.data.layouts.reading import Reading
from plantbench.data.layouts.tree import Tree
from plantbench.data.layouts.words import split_named
from plantbench.errors import InputError

YAML = (".yaml", ".yml")
CLASS_LISTS = ("classes.txt", "labels.txt", "names.txt", ".names", ".labels")


class Description(NamedTuple):
    file: str
    names: dict[int, str]
    keypoints: int | None = None  # values after each box
    splits: tuple[tuple[str, str], ...] = ()  # a folder or a list of images, and its split


def parsed(text: str) -> dict[str, Any]:
    try:
        content = yaml.load(text, yaml.BaseLoader)  # which leaves "no" and "01" as text
    except yaml.YAMLError as error:
        raise ValueError(error) from None
    return content if isinstance(content, dict) else {}


def _existing(tree: Tree, home: str, path: str) -> str | None:
    """The longest end of the path that exists, since its start is often another machine's."""
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    ends = (posixpath.join(base, *parts[i:]) for i in range(len(parts)) for base in (home, ""))
    return next((end for end in ends if (tree.root / end).exists()), None)


def _described(tree: Tree, file: str) -> Description | None:
    if not file.lower().endswith(YAML):
        lines = (tree.root / file).read_text(encoding="utf-8-sig").rstrip().splitlines()
        if not lines:
            raise ValueError("it is empty.")
        return Description(file, dict(enumerate(line.strip() for line in lines)))
    if "names" not in tree.start_of(file, -1):
        return None
    content = parsed((tree.root / file).read_text(encoding="utf-8-sig"))
    if not (names := content.get("names")):
        return None
    if isinstance(names, str) or any(not isinstance(names[n], str) for n in _numbers(names)):
        raise ValueError("names must be a list of the classes' names.")
    keypoints = prod(map(int, content["kpt_shape"])) if content.get("kpt_shape") else None
    splits = []
    for key, paths in content.items():
        for path in (paths if isinstance(paths, list) else [paths]) if split_named(key) else ():
            whole = posixpath.join(content.get("path", ""), path)
            if path and (found := _existing(tree, posixpath.dirname(file), whole)):
                splits.append((found, split_named(key)))
    by_number = {int(number): names[number] for number in _numbers(names)}
    return Description(file, by_number, keypoints, tuple(splits))


def _numbers(names: Any) -> Any:
    return names if isinstance(names, dict) else range(len(names))


def descriptions(reading: Reading, given: str | None) -> list[Description]:
    """The `given` file's, or else all that the folder holds."""
    found = []
    for file in [given] if given else reading.tree.ending(*YAML, *CLASS_LISTS):
        with reading.of(file, "a list of classes"):
            found.append(_described(reading.tree, file))
    described = [each for each in found if each and each.names]
    if any(each.splits for each in described):  # a YAML file whose paths lead nowhere is a stray
        return [each for each in described if each.splits or not each.file.lower().endswith(YAML)]
    return described


def _but_for_splits(folder: str) -> list[str]:
    return [part for part in folder.split("/") if not split_named(part)]


def description_of(
    root: str, folder: str, known: list[Description], box_folders: set[str]
) -> list[Description]:
    """Those that hold for a folder of boxes: in it or above it, or else the others'. They agree."""
    homes = {each.file: posixpath.dirname(each.file) for each in known}
    own = [
        each
        for each in known
        if f"/{folder}/".startswith(f"/{homes[each.file]}/".replace("//", "/"))
    ]
    lent = [
        each
        for each in known
        if (home := homes[each.file]) not in box_folders
        or _but_for_splits(home) == _but_for_splits(folder)
    ]
    if not (chosen := own or lent) and known:
        raise InputError(f"{root}/{folder} has no list of classes, though {known[0].file} is one.")
    for first, other in combinations(chosen, 2):
        for number in first.names.keys() & other.names.keys():
            if first.names[number] != other.names[number]:
                raise InputError(
                    f"In {root}, class {number} is {first.names[number]!r} by {first.file}, and "
                    f"{other.names[number]!r} by {other.file}. Remove one, or ignore it."
                )
    return chosen
