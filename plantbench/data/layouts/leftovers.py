"""The files that no reader took: are they irrelevant, or could they change the labels?"""

import posixpath
import re
from collections import Counter
from collections.abc import Callable
from itertools import zip_longest
from typing import NamedTuple

from plantbench.data import tables
from plantbench.data.account import UNLABELLED, some_of
from plantbench.data.dataset import SYNTHETIC_MARK, Sample
from plantbench.data.images import SUFFIXES
from plantbench.data.layouts.locate import locate
from plantbench.data.layouts.reading import Reading
from plantbench.data.layouts.tree import Tree, matches, stem_of, without_suffix
from plantbench.data.layouts.words import SPLITS, words_in
from plantbench.errors import InputError

SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".feather", ".sav")
STORES = (".mat", ".rds", ".rdata", ".npy", ".pkl", ".tfrecord")  # which may hold anything
TEXT_TABLES = (*tables.SUFFIXES, ".txt", ".tab", ".dat", ".lst")
STRUCTURED = (".json", ".jsonl", ".ndjson", ".geojson", ".xml", ".yaml", ".yml")
PROSE = re.compile(r"(?i)readme|licen[cs]e|citation")
IMAGE_NAME = re.compile(rf"(?i)\w({'|'.join(map(re.escape, SUFFIXES))})\b")
OF_LABELS = re.compile(rf"label|annot|class|\b({'|'.join(SPLITS)})\b")
ABOUT_THE_PHOTOGRAPH = {
    *("date", "time", "datetime", "timestamp", "day", "year", "camera", "device", "iso"),
    *("width", "height", "size", "bytes", "format", "url", "source", "license", "licence"),
    *("author", "photographer", "site", "location", "gps", "lat", "lon", "latitude", "longitude"),
    *("note", "notes", "comment", "comments", "exposure", "make", "model", "image", "file", "px"),
    *("taken", "capture", "name", "id"),
}
IGNORE = "If it has no bearing on the labels, remove it or list it in the setting `ignore`."
MEASURED = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*")


class Doubt(NamedTuple):
    cause: str  # the rest of a sentence that starts with the file
    grave: bool  # whether it could change even labels that another file gives


CLOSED = Doubt('is in a format that can\'t be read. Save it as "CSV UTF-8" or .xlsx', False)


def account_for(
    tree: Tree, reading: Reading, samples: list[Sample], stopping: Callable[[str, Doubt], bool]
) -> None:
    """Name all that the reading has left, and make faults of the doubts that are `stopping`."""
    account, label_of, doubts = reading.account, {s.file: s.label for s in samples}, []
    known = {*tree.images, *reading.used, SYNTHETIC_MARK, *tree.unreadable_pictures}
    for file in (file for file in tree.files if file not in known):
        if tree.is_twin(file):
            account.pass_over("Originals beside their JPEGs", [file])
        elif (doubt := doubt_about(tree, file, label_of)) and stopping(file, doubt):
            doubts.append(f"{tree.root / file} {doubt.cause}. {IGNORE}")
        elif file not in reading.lists:
            reason = "Tables and annotations that weren't used" if doubt else "Other files"
            account.pass_over(reason, [file])
    account.faults[:0] = doubts  # they may be the cause of the others
    labelled = {file for sample in samples for file in (sample.file, sample.mask)}
    account.pass_over(UNLABELLED, (file for file in tree.images if file not in labelled))
    account.pass_over("Pictures in formats that can't be read", tree.unreadable_pictures)
    account.pass_over("Links that lead nowhere", tree.dead_links)
    account.pass_over("Ignored, as asked", tree.ignored)
    account.pass_over("plantbench's own output", tree.own_output)
    if reading.used and (
        places := sorted({f"{posixpath.dirname(file) or '.'}/" for file in label_of})
    ):
        account.read.append(f"Its images were found in {some_of(places, 6)}.")
    for pattern in (p for p in tree.patterns if not any(matches(f, p) for f in tree.ignored)):
        account.read.append(f"No file matches {pattern!r}, which was to be ignored.")


def doubt_about(tree: Tree, file: str, label_of: dict[str, str]) -> Doubt | None:
    """`label_of` has each image's class, as it was read."""
    name = posixpath.basename(file).lower()
    of_labels = bool(OF_LABELS.search(" ".join(words_in(name))))
    if PROSE.match(name):
        return None
    if name.endswith((".csv", ".tsv", ".json", ".xml")) and not tree.start_of(file).strip():
        return Doubt("is empty, as after an export that failed", of_labels)
    if name.endswith(SPREADSHEETS) or (name.endswith(STORES) and of_labels):
        return CLOSED._replace(grave=of_labels)
    if name.endswith((".txt", *STRUCTURED)) and tree.is_named_after_an_image(file):
        if "photoTakenTime" in tree.start_of(file):  # from Google Photos
            return None
        cause = "is named after an image, but isn't in a format that can be read. Export as COCO"
        return Doubt(cause, False)
    if name.endswith(STRUCTURED):
        text = tree.start_of(file, -1)
        words = re.findall(r'[^"\'<>\n]+', text)
        named = {stem_of(word) for word in words if of_labels or not word.isdigit()}
        count = max(len(IMAGE_NAME.findall(text)), sum(stem in tree.by_stem for stem in named))
        if count >= (1 if of_labels else 2):
            cause = "names images, but is damaged or in a format that can't be read. Export as COCO"
            return Doubt(cause, name.endswith(".json") and text.rstrip()[-1] not in "]}")
    if name.endswith(TEXT_TABLES):
        try:
            return _doubt_about_table(tree, file, label_of, of_labels)
        except InputError:
            return Doubt("can't be read as a table", of_labels)
    return None


def _doubt_about_table(
    tree: Tree, file: str, label_of: dict[str, str], of_labels: bool
) -> Doubt | None:
    """There is none if it lists no images, or if no column could hold other classes."""
    is_prose = not file.lower().endswith(tables.SUFFIXES)
    readings = tables.glance(tree.root / file, tables.SEPARATORS + " " * is_prose, 2**24)
    listing = max(_listing(tree, [cells for _, cells in rows]) for rows in readings)
    by_suffix = sum(len(IMAGE_NAME.findall(" ".join(cells))) for _, cells in readings[0])
    # Prose may mention a few images, and a column of numbers may match a few by chance.
    count = max(listing.images, by_suffix)
    is_telling = (
        of_labels
        or not (is_prose or all(map(str.isdigit, listing.names)))
        or (by_suffix and not is_prose)
    )
    if not count or (2 * count < len(tree.by_stem) and not is_telling):
        return None
    found = locate(tree, file, listing.names)
    labels = [label_of.get(next(iter(found[name]), "")) for name in listing.names]
    classes = {label.casefold() for label in set(label_of.values())} if listing.others else set()
    is_exiftools = tree.start_of(file, 10) == "SourceFile"
    matter = (_could_matter(heading, values, labels, classes) for heading, values in listing.others)
    if is_exiftools or (listing.names and not any(matter)):
        return None
    return Doubt("lists images, but has no columns named file and label. Name them so", False)


def _could_matter(
    heading: str, values: list[str], labels: list[str | None], classes: set[str]
) -> bool:
    words, kinds = set(words_in(heading)), len(set(values))
    if words & {"group", "split", "mask", "xmin"}:
        return True
    if {value.casefold() for value in values} <= classes and not all(map(str.isdigit, values)):
        return any(
            v.casefold() != (own or v).casefold() for v, own in zip(values, labels, strict=True)
        )
    if (words and words <= ABOUT_THE_PHOTOGRAPH) or any(map(MEASURED.fullmatch, values)):
        return False
    is_the_label = len({*zip(values, labels, strict=True)}) == kinds == len(set(labels))
    return 1 < kinds < max(3, len(values)) and not is_the_label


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
