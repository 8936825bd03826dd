"""Tables that list the images: the general one, and Wöber et al.'s of boxes."""

import posixpath
import re
from typing import Any

from plantbench.data.account import some_of
from plantbench.data.dataset import Sample
from plantbench.data.layouts.reading import Found, Layout, Reading
from plantbench.data.layouts.table_boxes import BoxColumns
from plantbench.data.layouts.tree import Tree, composed, refuse_too_many
from plantbench.data.layouts.words import split_named, split_of, split_of_listing
from plantbench.data.tables import (
    NOTHING,
    SPREADSHEET_ERROR,
    SUFFIXES,
    Record,
    has_columns,
    read_table,
)
from plantbench.errors import InputError

ANNOTATIONS = "annotation.csv"
AUTHORS_CLASSES = {"0": "crop", "1": "other"}
REQUIRED, OPTIONAL = ["file", "label"], ["group", "mask", "split", "author"]


def chosen_by_name(tree: Tree) -> list[str]:
    """The tables at the top that have one of our names. They win over all else."""
    names = [ANNOTATIONS, *(f"labels{suffix}" for suffix in SUFFIXES)]
    return [file for file in tree.files if file.lower() in names]


def find(tree: Tree) -> list[str]:
    texts = [file for file in tree.ending(".txt") if not tree.is_named_after_an_image(file)]
    files = [
        f for f in [*tree.ending(*SUFFIXES), *texts] if "submission" not in f.lower()
    ]  # Kaggle's
    return [f for f in files if has_columns(tree.root / f, REQUIRED)]


def _check(record: Record, filled: list[str]) -> None:
    place, row = record
    for column in [*REQUIRED, *OPTIONAL]:
        if SPREADSHEET_ERROR.fullmatch(row.get(column, "")):
            raise InputError(f"{place} has a spreadsheet's error for its {column}: {row[column]}.")
    for column in (column for column in filled if not row[column]):
        raise InputError(f"{place} has no {column}, though other rows have one.")
    if row.get("split") and not split_named(row["split"]):
        raise InputError(f"{place}: split is {row['split']!r}, not train, val or test.")


def _samples(reading: Reading, file: str, alone: bool) -> list[Sample]:
    path, account = reading.tree.root / file, reading.account
    by_authors = path.name.lower() == ANNOTATIONS
    required = [*REQUIRED, "x", "y", "w", "h"] if by_authors else REQUIRED
    table = read_table(path, required, account, header_optional=by_authors)
    refuse_too_many(len(table.records), path)
    rows, boxes = [record.cells for record in table.records], BoxColumns(path, table)
    filled = [column for column in ("group", "split") if any(row.get(column) for row in rows)]
    masks = {row["mask"] for row in rows if row.get("mask", "").lower() not in NOTHING}
    find_photo = reading.finder(file, [row["file"] for row in rows])
    find_mask = reading.finder(file, masks, masks=True)
    known = (*REQUIRED, *OPTIONAL, *boxes.columns)
    samples, listed = [], set()
    for record in table.records:
        with account.trying():
            place, row = record
            _check(record, filled)
            if not (photo := find_photo(place, row["file"])):
                continue
            label = _authors_class(record) if by_authors else row["label"]
            drawn = boxes.of(record)
            if (photo, drawn) in listed and not by_authors:
                raise InputError(f"{place} lists {photo!r} a second time.")
            listed.add((photo, drawn))
            mask = find_mask(place, row["mask"]) if row.get("mask") in masks else None
            if mask == photo:
                raise InputError(f"{place} gives {photo!r} as its own mask.")
            # A lone table's name and its images' folders say nothing: it could have a column.
            by_place = "" if alone else split_of_listing(file) or split_of(photo)
            more: dict[str, Any] = {
                "group": composed(row.get("group") or photo),
                "mask": mask,
                "split": split_named(row.get("split", "")) or by_place,
                "author": row.get("author", ""),
                "others": tuple((name, row[name]) for name in table.spelled if name not in known),
            }
            if drawn:
                own = reading.boxed(place, photo, label, *drawn)
            else:
                own = [reading.whole(place, photo, label)]
            samples += [sample._replace(**more) for sample in own]
    used = [name for name in table.spelled if name in known and any(row[name] for row in rows)]
    unused = [spelled for name, spelled in table.spelled.items() if name not in used]
    account.read.append(
        f"{file}: the columns {', '.join(table.spelled[name] for name in used)} were used"
        + (f". Others, which no model sees: {some_of(unused, 12)}." if unused else ".")
    )
    if by_authors and {sample.label for sample in samples} <= AUTHORS_CLASSES.keys():
        return [sample._replace(label=AUTHORS_CLASSES[sample.label]) for sample in samples]
    return samples


def _authors_class(record: Record) -> str:
    if not (match := re.fullmatch(r"([-+]?\d+)([.,]00?)?", text := record.cells["label"])):
        raise InputError(f"{record.place}: class is {text!r}, not a whole number.")
    return str(int(match[1]))


def read(reading: Reading, files: list[str]) -> Found:
    """Several tables make one set if each is for a split, or for a folder."""
    found, root = {}, reading.tree.root
    for file in files:
        with reading.account.trying():
            found[file] = _samples(reading, file, alone=len(files) == 1)
    for file in (file for file in found if not split_of_listing(posixpath.basename(file))):
        beside = [f for f in found if f != file and posixpath.dirname(f) == posixpath.dirname(file)]
        known = {(s.file, s.label) for other in beside for s in found[other]}
        if beside and any((s.file, s.label) not in known for s in found[file]):
            first, second = sorted([file, beside[0]])
            reading.account.faults.append(
                f"{root} has two tables. Name the one to use: {root / first} or {root / second}."
            )
    return found


LAYOUT = Layout("a table", find, read)
