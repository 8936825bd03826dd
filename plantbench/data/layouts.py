"""The ways in which a data set can lie on disk."""

import re
from os import PathLike
from pathlib import Path

from plantbench.data.dataset import Dataset, Sample
from plantbench.data.images import SUFFIXES
from plantbench.data.tables import read_table
from plantbench.errors import InputError

ANNOTATIONS = "annotation.csv"
AUTHORS_CLASSES = {"0": "crop", "1": "other"}


def load_dataset(path: str | PathLike) -> Dataset:
    """Read a folder with a labels.csv, with an annotation.csv of boxes, or of class folders.

    `path` may also be the table itself.
    """
    given = Path(path).expanduser().resolve()
    if not given.exists():
        raise InputError(f"There is no data set at {given}.")
    root = given if given.is_dir() else given.parent
    tables = [p for p in _visible(root) if p.name.lower() in ("labels.csv", ANNOTATIONS)]
    if given.is_file():
        tables = [given]
    if len(tables) > 1:
        raise InputError(f"{root} has two tables. Name the one to use: {tables[0]} or {tables[1]}.")
    if not tables:
        samples = _class_folders(root)
    elif tables[0].name.lower() == ANNOTATIONS:
        samples = _boxes(tables[0])
    else:
        samples = _labelled_files(tables[0])
    if not samples:
        raise InputError(
            f"{given} holds no labelled images. Expected a labels.csv, an {ANNOTATIONS}, "
            "or one folder of images for each class."
        )
    return Dataset(given, samples)


def _visible(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if not p.name.startswith((".", "__MACOSX")))


def _class_folders(root: Path) -> list[Sample]:
    samples = []
    for folder in filter(Path.is_dir, _visible(root)):
        for path in _visible(folder):
            if path.is_dir() and any(p.suffix.lower() in SUFFIXES for p in path.rglob("*")):
                raise InputError(
                    f"{path} is a folder of images inside the class folder {folder.name!r}. "
                    "Put each class's images directly in its folder, or list them in a labels.csv."
                )
            if path.suffix.lower() in SUFFIXES:
                file = path.relative_to(root).as_posix()
                samples.append(Sample(file, folder.name, file))
    return samples


def _existing(table: Path, place: str, cell: str) -> str:
    file = cell.replace("\\", "/")
    if not (table.parent / file).is_file():
        raise InputError(f"{place} names the image {file!r}, which is missing.")
    return file


def _labelled_files(table: Path) -> list[Sample]:
    rows = read_table(table, ["file", "label"])
    grouped = any(row.get("group") for _, row in rows)
    samples, spellings, listed = [], dict[str, str](), dict[str, str]()
    for place, row in rows:
        file, label = _existing(table, place, row["file"]), row["label"]
        if grouped and not row["group"]:
            raise InputError(f"{place} has no group, though other rows have one.")
        if (first := spellings.setdefault(label.casefold(), label)) != label:
            raise InputError(f"{place} has the label {label!r}, but other rows spell it {first!r}.")
        if listed.setdefault(file, place) != place:
            raise InputError(f"{place} lists {file!r} a second time.")
        mask = _existing(table, place, row["mask"]) if row.get("mask") else None
        samples.append(Sample(file, label, row["group"] if grouped else file, mask=mask))
    return samples


def _boxes(table: Path) -> list[Sample]:
    rows = read_table(table, ["file", "class", "x", "y", "w", "h"], header_optional=True)
    names = AUTHORS_CLASSES if {row["class"] for _, row in rows} <= {"0", "1"} else {}
    samples = []
    for place, row in rows:
        if bad := [key for key in "xywh" if not re.fullmatch(r"[-+]?\d+([.,]0{1,2})?", row[key])]:
            raise InputError(f"{place}: {bad[0]} is {row[bad[0]]!r}, not a whole number of pixels.")
        x, y, w, h = (int(re.split("[.,]", row[key])[0]) for key in "xywh")
        if min(w, h) < 1:
            raise InputError(f"{place}: the box is empty (w={w}, h={h}).")
        file = _existing(table, place, row["file"])
        samples.append(Sample(file, names.get(row["class"], row["class"]), file, (x, y, w, h)))
    return samples
