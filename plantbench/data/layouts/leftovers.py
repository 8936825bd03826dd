"""The files that no reader took: are they irrelevant, or could they change the labels?"""

import posixpath
import re
from collections import Counter
from typing import NamedTuple

from plantbench.data import tables
from plantbench.data.dataset import Sample
from plantbench.data.images import SUFFIXES
from plantbench.data.layouts.locate import locate
from plantbench.data.layouts.tree import Tree, stem_of, without_suffix
from plantbench.data.layouts.words import SPLITS, words_in
from plantbench.errors import InputError

SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
CLOSED_TABLES = (
    *SPREADSHEETS,
    ".parquet",
    ".feather",
    ".mat",
    ".rds",
    ".rdata",
    ".sav",
    ".tfrecord",
)
TEXT_TABLES = (*tables.SUFFIXES, ".txt", ".tab", ".dat", ".lst")
STRUCTURED = (".json", ".jsonl", ".ndjson", ".geojson", ".xml", ".yaml", ".yml")
PROSE = re.compile(r"(?i)readme|licen[cs]e|citation")
IMAGE_NAME = re.compile(rf"(?i)\w({'|'.join(map(re.escape, SUFFIXES))})\b")
OF_LABELS = {*SPLITS, "label", "labels", "annotation", "annotations", "classes"}


class Doubt(NamedTuple):
    cause: str  # the rest of a sentence that starts with the file
    grave: bool  # whether it could change even labels that another file gives


CLOSED = Doubt('is in a format that can\'t be read. Save it as "CSV UTF-8" or .xlsx', False)


def doubt_about(tree: Tree, file: str, samples: list[Sample]) -> Doubt | None:
    name = posixpath.basename(file).lower()
    of_labels = bool(OF_LABELS & set(words_in(name)))
    if PROSE.match(name):
        return None
    if name.endswith(CLOSED_TABLES):
        return CLOSED._replace(grave=of_labels)
    if name.endswith((".txt", *STRUCTURED)) and tree.is_named_after_an_image(file):
        cause = "is named after an image, but isn't in a format that can be read. Export as COCO"
        return Doubt(cause, False)
    if name.endswith(STRUCTURED):
        text = tree.start_of(file, -1)
        if not text.strip() and of_labels:
            return Doubt("is empty", True)
        named = {stem_of(word) for word in re.findall(r'[^"\'<>\n]+', text) if not word.isdigit()}
        if IMAGE_NAME.search(text) or 2 * len(named & tree.by_stem.keys()) > len(tree.by_stem):
            cause = "names images, but is damaged or in a format that can't be read. Export as COCO"
            return Doubt(cause, name.endswith(".json") and text.rstrip()[-1] not in "]}")
    if name.endswith(TEXT_TABLES):
        try:
            return _doubt_about_table(tree, file, samples)
        except InputError:
            return Doubt("can't be read as a table", of_labels)
    return None


def _doubt_about_table(tree: Tree, file: str, samples: list[Sample]) -> Doubt | None:
    """There is none if no column could hold classes, or if one holds those that were read."""
    is_prose = not file.lower().endswith(tables.SUFFIXES)
    readings = tables.glance(tree.root / file, tables.SEPARATORS + " " * is_prose, 2**24)
    count, column, rows = max(_naming_column(tree, [c for _, c in rows]) for rows in readings)
    text = "\n".join(" ".join(cells) for rows in readings[:1] for _, cells in rows)
    by_suffix = len(IMAGE_NAME.findall(text))
    if 2 * max(count, by_suffix) < len(tree.by_stem) and (is_prose or not by_suffix):
        return None
    found = locate(tree, file, [row[column] for row in rows])
    label_of = {sample.file: sample.label for sample in samples}
    labels = [label_of.get(next(iter(found[row[column]]), "")) for row in rows]
    others = [[row[i] if i < len(row) else "" for row in rows] for i in _other_places(rows, column)]
    classes = [values for values in others if 1 < len(set(values)) < max(3, len(values))]
    agrees = any(len({*zip(v, labels, strict=True)}) == len({*v}) == len({*labels}) for v in others)
    if rows and (agrees or not classes):
        return None
    cause = (
        "lists images, but lacks the columns file and label. If it holds the classes, name them so"
    )
    return Doubt(cause, False)


def _other_places(rows: list[list[str]], column: int) -> list[int]:
    return [i for i in range(max(map(len, rows), default=0)) if i != column]


def _naming_column(tree: Tree, rows: list[list[str]]) -> tuple[int, int, list[list[str]]]:
    """How many images its best column names, that column, and the rows in which it does."""
    named = {
        (i, stem) for row in rows for i, c in enumerate(row) if (stem := stem_of(c)) in tree.by_stem
    }
    column, count = next(iter(Counter(i for i, _ in sorted(named)).most_common(1)), (0, 0))
    return (
        count,
        column,
        [r for r in rows if len(r) > column and stem_of(r[column]) in tree.by_stem],
    )


def has_twin(file: str, used: set[str]) -> bool:
    """Whether it has been saved again, in a format that was read."""
    return any(without_suffix(file) + suffix in used for suffix in tables.SUFFIXES)
