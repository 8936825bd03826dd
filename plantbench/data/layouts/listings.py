"""Tables that list the images: the general one, and Wöber et al.'s of boxes."""

import re
import unicodedata
from pathlib import Path

from plantbench.data.dataset import Box, Sample
from plantbench.data.layouts.tree import HIDDEN, Tree, composed, refuse_too_many, split_named
from plantbench.data.tables import SUFFIXES, has_columns, read_table
from plantbench.errors import InputError

ANNOTATIONS = "annotation.csv"
AUTHORS_CLASSES = {"0": "crop", "1": "other"}
REQUIRED = ["file", "label"]
SIZED, CORNERS = ["x", "y", "w", "h"], ["xmin", "ymin", "xmax", "ymax"]


def find(root: Path) -> Path | None:
    """The table with one of our names, or else with our columns."""
    tables = sorted(
        p for p in root.iterdir() if p.suffix.lower() in SUFFIXES and not p.name.startswith(HIDDEN)
    )
    named = [p for p in tables if p.stem.lower() == "labels" or p.name.lower() == ANNOTATIONS]
    others = (table for table in tables if table.name != "predictions.csv")  # a run's own
    found = named or [table for table in others if has_columns(table, REQUIRED)]
    if len(found) > 1:
        raise InputError(f"{root} has two tables. Name the one to use: {found[0]} or {found[1]}.")
    return found[0] if found else None


def read(tree: Tree, table: Path | None) -> list[Sample]:
    if table is None:
        return []
    samples = (_authors_boxes if table.name.lower() == ANNOTATIONS else _labelled)(tree, table)
    if not samples:
        raise InputError(f"{table} lists no labelled images.")
    return samples


def _labelled(tree: Tree, table: Path) -> list[Sample]:
    rows = read_table(table, REQUIRED)
    refuse_too_many(len(rows), table)
    for column in ("group", "split"):
        if any(row.get(column) for _, row in rows):
            for place in (place for place, row in rows if not row[column]):
                raise InputError(f"{place} has no {column}, though other rows have one.")
    samples, spellings, listed = [], dict[str, str](), dict[tuple, str]()
    for place, row in rows:
        file, label, box = tree.listed(place, row["file"]), composed(row["label"]), _box(place, row)
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if (first := spellings.setdefault(plain, label)) != label:
            raise InputError(f"{place} has the label {label!r}, but other rows spell it {first!r}.")
        if listed.setdefault((file, box), place) != place:
            raise InputError(f"{place} lists {file!r} a second time.")
        if not (split := split_named(row.get("split", ""))) and row.get("split"):
            raise InputError(f"{place}: split is {row['split']!r}, not train, val or test.")
        mask = tree.listed(place, row["mask"]) if row.get("mask") else None
        group = composed(row.get("group") or file)
        samples.append(Sample(file, label, group, box, mask, split, row.get("author", "")))
    return samples


def _whole_number(place: str, row: dict[str, str], column: str) -> int:
    # 12.0 is 12, but 1.000 may be a thousand.
    if not (match := re.fullmatch(r"([-+]?\d+)([.,]00?)?", row[column])):
        raise InputError(f"{place}: {column} is {row[column]!r}, not a whole number.")
    return int(match[1])


def _box(place: str, row: dict[str, str]) -> Box | None:
    """Without all four columns, x and y are something else, like a place in the field."""
    forms = (CORNERS, SIZED, ["x", "y", "width", "height"])
    columns = next((form for form in forms if set(form) <= row.keys()), [])
    if not any(row[column] for column in columns):
        return None
    x, y, w, h = (_whole_number(place, row, column) for column in columns)
    if columns == CORNERS:
        w, h = w - x, h - y
    if min(w, h) < 1:
        raise InputError(f"{place}: the box is empty (w={w}, h={h}).")
    return x, y, w, h


def _authors_boxes(tree: Tree, table: Path) -> list[Sample]:
    samples = []
    for place, row in read_table(table, ["file", "class", *SIZED], header_optional=True):
        file, label = tree.listed(place, row["file"]), _whole_number(place, row, "class")
        samples.append(Sample(file, str(label), file, _box(place, row)))
    if {sample.label for sample in samples} <= AUTHORS_CLASSES.keys():
        return [sample._replace(label=AUTHORS_CLASSES[sample.label]) for sample in samples]
    return samples
