"""The files that no reader took: are they irrelevant, or could they change the labels?"""

import posixpath
import re
from collections import Counter
from itertools import zip_longest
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
ABOUT_THE_PHOTOGRAPH = {
    *("date", "time", "datetime", "timestamp", "day", "year", "camera", "device", "iso"),
    *("width", "height", "size", "bytes", "format", "url", "source", "license", "licence"),
    *("author", "photographer", "site", "location", "gps", "lat", "lon", "latitude", "longitude"),
    *("note", "notes", "comment", "comments", "exposure"),
}


class Doubt(NamedTuple):
    cause: str  # the rest of a sentence that starts with the file
    grave: bool  # whether it could change even labels that another file gives


CLOSED = Doubt('is in a format that can\'t be read. Save it as "CSV UTF-8" or .xlsx', False)


def doubt_about(tree: Tree, file: str, samples: list[Sample]) -> Doubt | None:
    name = posixpath.basename(file).lower()
    of_labels = bool(OF_LABELS & set(words_in(name)))
    if PROSE.match(name):
        return None
    if name.endswith((".csv", ".tsv", ".json", ".xml")) and not tree.start_of(file).strip():
        return Doubt("is empty, as after an export that failed", of_labels)
    if name.endswith(CLOSED_TABLES):
        return CLOSED._replace(grave=of_labels)
    if name.endswith((".txt", *STRUCTURED)) and tree.is_named_after_an_image(file):
        cause = "is named after an image, but isn't in a format that can be read. Export as COCO"
        return Doubt(cause, False)
    if name.endswith(STRUCTURED):
        text = tree.start_of(file, -1)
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
    """There is none if it lists no images, or if no column could hold other classes."""
    is_prose = not file.lower().endswith(tables.SUFFIXES)
    readings = tables.glance(tree.root / file, tables.SEPARATORS + " " * is_prose, 2**24)
    listing = max(_listing(tree, [cells for _, cells in rows]) for rows in readings)
    by_suffix = sum(len(IMAGE_NAME.findall(" ".join(cells))) for _, cells in readings[0])
    if 2 * max(listing.images, by_suffix) < len(tree.by_stem) and (is_prose or not by_suffix):
        return None
    found, label_of = locate(tree, file, listing.names), {s.file: s.label for s in samples}
    labels = [label_of.get(next(iter(found[name]), "")) for name in listing.names]
    if listing.names and not any(_could_matter(*column, labels) for column in listing.others):
        return None
    return Doubt("lists images, but has no columns named file and label. Name them so", False)


def _could_matter(heading: str, values: list[str], labels: list[str | None]) -> bool:
    words, kinds = set(words_in(heading)), len(set(values))
    if words & {"group", "split", "mask", "xmin"}:
        return True
    is_the_label = len({*zip(values, labels, strict=True)}) == kinds == len(set(labels))
    return 1 < kinds < max(3, len(values)) and not is_the_label and not words & ABOUT_THE_PHOTOGRAPH


class _Listing(NamedTuple):
    images: int  # that its best column names
    names: list[str]
    others: list[tuple[str, list[str]]]  # each other column's heading and values


def _listing(tree: Tree, rows: list[list[str]]) -> _Listing:
    stems = [[stem_of(cell) for cell in row] for row in rows]
    named = {(i, stem) for row in stems for i, stem in enumerate(row) if stem in tree.by_stem}
    if not named:
        return _Listing(0, [], [])
    ((best, count),) = Counter(i for i, _ in sorted(named)).most_common(1)
    places = [n for n, row in enumerate(stems) if len(row) > best and row[best] in tree.by_stem]
    header = rows[places[0] - 1] if places[0] else []
    columns = zip_longest(header, *(rows[n] for n in places), fillvalue="")
    others = [(heading, values) for heading, *values in columns]
    return _Listing(count, others.pop(best)[1], others)


def has_twin(file: str, used: set[str]) -> bool:
    """Whether it has been saved again, in a format that was read."""
    return any(without_suffix(file) + suffix in used for suffix in tables.SUFFIXES)
