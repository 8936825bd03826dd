"""YOLO, with a text file for each image: a line for each box or outline, in shares of its size."""

import posixpath
import re
from functools import cache, partial

import numpy as np

from plantbench.data.account import some_of
from plantbench.data.layouts.reading import Found, Layout, Reading, around
from plantbench.data.layouts.tree import Tree
from plantbench.data.layouts.yolo_names import CLASS_LISTS, description_of, descriptions

LINE = re.compile(r"\W*\d+(\.0*)?([ \t]+[-+\d.eE]+){4,}\s*")
PREDICTED = re.compile(r"(^|/)runs/(detect|segment|pose|obb|predict|val)")  # by Ultralytics
MOST_SHARE = 1.5  # a value above it is in pixels


def find(tree: Tree) -> list[str]:
    """A folder with one file of boxes holds only such files, so a bad one is named, not skipped."""
    texts = [file for file in tree.ending(".txt") if not file.lower().endswith(CLASS_LISTS)]
    boxed = {f for f in texts if LINE.fullmatch(tree.start_of(f).strip().partition("\n")[0])}
    paired = set(filter(tree.is_named_after_an_image, texts))
    folders = {posixpath.dirname(f) for f in boxed if f in paired or "labels" in f.split("/")}
    folders = {folder for folder in folders if not PREDICTED.search(folder)} or folders
    return [f for f in texts if posixpath.dirname(f) in folders and (f in boxed or f in paired)]


def _could_be_keypoints(values: list[float], each: int) -> bool:
    """Whether the first four could be a box around the rest, as points of `each` values."""
    rest = np.array(values[4:])
    if len(rest) < each or len(rest) % each:
        return False
    points = rest.reshape(-1, each)[:, :2]
    points = points[points.any(1)]  # the others aren't in the picture
    return bool((np.abs(points - values[:2]) < np.array(values[2:4]) / 2 * 1.1).all())


def _is_turned_box(values: list[float]) -> bool:
    corners = np.reshape(values[:8], (-1, 2)) if len(values) in (8, 9) else None
    return corners is not None and np.allclose(corners[::2].sum(0), corners[1::2].sum(0), atol=0.01)


def _has_undeclared_keypoints(lines: list[list[float]]) -> bool:
    """Outlines differ in length, and their first two points say nothing about the others."""
    if len({len(values) for values in lines}) != 1 or all(map(_is_turned_box, lines)):
        return False
    return any(np.mean([_could_be_keypoints(v, each) for v in lines]) > 0.8 for each in (2, 3))


def _corners(values: list[float], keypoints: int) -> list[float]:
    """One value more than is needed, at the end, is a confidence."""
    if keypoints and len(values) - keypoints not in (4, 5):
        raise ValueError(f"a line has {len(values)} values, which kpt_shape doesn't allow.")
    is_box = keypoints or len(values) <= 5
    shares = values[:4] if is_box else values[: len(values) // 2 * 2]
    if len(shares) < 4 or max(shares) > MOST_SHARE:
        raise ValueError(f"{shares} aren't four or more shares of the image's size.")
    if not is_box:
        return around(shares)
    x, y, w, h = shares
    return [x - w / 2, y - h / 2, x + w / 2, y + h / 2]


def read(reading: Reading, files: list[str], yaml_file: str | None = None) -> Found:
    root, known = reading.tree.root, descriptions(reading, yaml_file)
    folders = set(map(posixpath.dirname, files))
    described = cache(partial(description_of, str(root), known=known, box_folders=folders))
    lines: dict[str, list[list[float]]] = {}
    for file in files:
        with reading.of(file, "YOLO"):
            text = (root / file).read_text(encoding="utf-8-sig")
            lines[file] = [list(map(float, s.split())) for s in text.splitlines() if s.strip()]
    everything = [line[1:] for each in lines.values() for line in each]
    if everything and all(len(values) == 6 and values[5].is_integer() for values in everything):
        lines = {
            file: [line[:5] for line in each] for file, each in lines.items()
        }  # tracks' numbers
    elif all(each.keypoints is None for each in known) and _has_undeclared_keypoints(everything):
        reading.account.faults.append(
            f"The lines of {root / files[0]} and the like could be outlines, or boxes with "
            "keypoints. Give their kpt_shape in a data.yaml: [0, 0] for outlines."
        )
        return {}
    found: Found = {}
    for file, own_photograph in reading.own_photographs(lines).items():
        with reading.of(file, "YOLO"):
            if not (photo := own_photograph()):
                continue
            own, found[file] = described(posixpath.dirname(file)), []
            reading.used.update(each.file for each in own)
            names = {number: name for each in own for number, name in each.names.items()}
            keypoints = max((each.keypoints or 0 for each in own), default=0)
            for number, *values in lines[file]:
                if not number.is_integer() or (names and number not in names):
                    raise ValueError(f"the class {number:g} has no name.")
                sides = reading.header(photo).size * 2
                corners = [s * n for s, n in zip(_corners(values, keypoints), sides, strict=True)]
                label = names.get(int(number), str(int(number)))
                found[file] += reading.boxed(f"{root}/{file}", photo, label, corners)
    for each in (each for each in known if each.file in reading.used):
        reading.splits += [(each.file, path, split) for path, split in each.splits]
    reading.account.read.append(
        f"The classes' names are from {some_of(sorted(reading.used))}."
        if reading.used
        else "No file names the classes, so they go by their numbers."
    )
    return found


LAYOUT = Layout("YOLO boxes", find, read)
