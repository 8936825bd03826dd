"""The ways in which a data set can lie on disk."""

import posixpath
import re
import unicodedata
from os import PathLike
from pathlib import Path

from plantbench.data.dataset import Dataset, Sample
from plantbench.data.fetch import FOLDERS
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
        hint = f" `plantbench fetch {given.name}` gets it." if given.name in FOLDERS else ""
        raise InputError(f"There is no data set at {given}.{hint}")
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
    return posixpath.normpath(file)


def _labelled_files(table: Path) -> list[Sample]:
    rows = read_table(table, ["file", "label"])
    grouped = any(row.get("group") for _, row in rows)
    samples, spellings, listed = [], dict[str, str](), dict[str, str]()
    for place, row in rows:
        file, label = _existing(table, place, row["file"]), row["label"]
        if grouped and not row["group"]:
            raise InputError(f"{place} has no group, though other rows have one.")
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if (first := spellings.setdefault(plain, label)) != label:
            raise InputError(f"{place} has the label {label!r}, but other rows spell it {first!r}.")
        if listed.setdefault(file, place) != place:
            raise InputError(f"{place} lists {file!r} a second time.")
        mask = _existing(table, place, row["mask"]) if row.get("mask") else None
        samples.append(Sample(file, label, row["group"] if grouped else file, mask=mask))
    return samples


def _whole_number(place: str, row: dict[str, str], column: str) -> int:
    # 12.0 is 12, but 1.000 may be a thousand.
    if not (match := re.fullmatch(r"([-+]?\d+)([.,]00?)?", row[column])):
        raise InputError(f"{place}: {column} is {row[column]!r}, not a whole number.")
    return int(match[1])


def _boxes(table: Path) -> list[Sample]:
    columns, samples = ["file", "class", "x", "y", "w", "h"], []
    for place, row in read_table(table, columns, header_optional=True):
        file = _existing(table, place, row["file"])
        label, x, y, w, h = (_whole_number(place, row, column) for column in columns[1:])
        if min(w, h) < 1:
            raise InputError(f"{place}: the box is empty (w={w}, h={h}).")
        samples.append(Sample(file, str(label), file, (x, y, w, h)))
    if {sample.label for sample in samples} <= AUTHORS_CLASSES.keys():
        return [sample._replace(label=AUTHORS_CLASSES[sample.label]) for sample in samples]
    return samples
