"""What a data set holds, and what is wrong with it."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from textwrap import shorten
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from plantbench.checks import columns
from plantbench.core.blocks import Table
from plantbench.data.account import UNLABELLED, some_of
from plantbench.data.classes import places, too_many
from plantbench.data.copies.conflicts import conflicts, copies
from plantbench.data.copies.names import kept_together, with_named_copies
from plantbench.data.copies.search import first_copies
from plantbench.data.dataset import Dataset, cut_out
from plantbench.data.groups import joined
from plantbench.data.images import for_each_image
from plantbench.data.layouts.load import read_dataset
from plantbench.errors import InputError, printable
from plantbench.plumbing.outputs import Output
from plantbench.report.page import render

SHEET_COLUMNS, SHEET_CLASSES, THUMBNAIL, GAP = 10, 150, 96, 4
PRINTED, PRINTED_WIDTH = 10, 400  # lines of each kind of fault; the page has all
STOPPING = "Unreadable or faulty files"


class Inspection(NamedTuple):
    summary: list[str]
    classes: Table
    faults: dict[str, list[str]]  # by kind
    page: Path
    read: list[str]  # which layout was taken, from which files and columns
    passed_over: dict[str, list[str]]  # by the reason
    columns: Table  # how far each predicts the label

    def __str__(self) -> str:
        rows = [self.classes.header, *self.classes.rows]
        width = max(len(row[0]) for row in rows)
        lines = [*self.summary, "", *self.read]
        lines += [
            f"{why}, passed over: {some_of(names)}." for why, names in self.passed_over.items()
        ]
        lines += ["", *(r[0].ljust(width) + "".join(f"{c:>9}" for c in r[1:]) for r in rows)]
        for kind, found in self.faults.items():
            lines += ["", f"{kind}: {len(found) or 'none'}"]
            for line in found[:PRINTED]:
                lines.append("  " + (line if kind == STOPPING else shorten(line, PRINTED_WIDTH)))
            if len(found) > PRINTED:
                lines.append(f"  and {len(found) - PRINTED} more")
        return printable("\n".join([*lines, "", f"Contact sheet and full lists: {self.page}"]))


def _contact_sheet(data: Dataset) -> dict[str, str]:
    """For each class, a row of its images as a JPEG in base 64."""
    names, rng = data.classes[:SHEET_CLASSES], np.random.default_rng(0)
    side = THUMBNAIL + GAP
    rows = [Image.new("RGB", (SHEET_COLUMNS * side, side), "white") for _ in names]
    places: dict[str, list] = {}
    for row, name in zip(rows, names, strict=True):
        chosen = rng.permutation(np.flatnonzero(data.labels == name))[:SHEET_COLUMNS]
        for column, sample in enumerate(data.samples[i] for i in chosen):
            places.setdefault(sample.file, []).append((sample.box, row, column))

    def thumbnails(file: str) -> list[Image.Image]:
        boxes = [box for box, _, _ in places[file]]
        whole = data.photograph(file, None if any(boxes) else THUMBNAIL)
        return [ImageOps.pad(cut_out(whole, b), (THUMBNAIL,) * 2, color="white") for b in boxes]

    for file, made in zip(places, for_each_image(thumbnails, data.root, list(places)), strict=True):
        for thumbnail, (_, row, column) in zip(made, places[file], strict=True):
            row.paste(thumbnail, (column * side, GAP // 2))
    sheet = {}
    for row, name in zip(rows, names, strict=True):
        row.save(stream := io.BytesIO(), "JPEG", quality=88)
        sheet[name] = base64.b64encode(stream.getvalue()).decode()
    return sheet


def _copies(data: Dataset, copy_of: np.ndarray) -> dict[str, list[str]]:
    content = dict(zip(data.column("file"), data.file_hashes("file"), strict=True))
    found: dict[str, list[str]] = {"Exact duplicates": [], "Near duplicates": []}
    for samples in copies(data, copy_of):
        if len(files := dict.fromkeys(sample.file for sample in samples)) > 1:
            kind = "Exact" if len({content[file] for file in files}) == 1 else "Near"
            found[f"{kind} duplicates"].append(", ".join(files))
    found["Duplicates with conflicting labels"] = [
        ", ".join(f"{file} ({label})" for file, label in each) for each in conflicts(data, copy_of)
    ]
    return found


def _summary(data: Dataset, groups: np.ndarray, fault_count: int) -> list[str]:
    sizes, splits = data.sizes(range(len(data))), Counter(data.column("split"))
    by_area = sizes[np.argsort(sizes.prod(1))][[0, len(data) // 2, -1]]
    lines = [
        f"{data.name}: {len(data)} images in {len(set(data.labels))} "
        f"classes and {len(set(groups))} groups, "
        f"from {len(set(data.column('file')))} files. "
        f"{sum(map(bool, data.column('mask')))} have masks.",
        "Sizes: smallest {}×{}, typical {}×{}, largest {}×{}.".format(*by_area.ravel()),
    ]
    if fault_count:
        lines.append(
            f"No run can start until the faults below ({fault_count:,}) are mended, and these "
            "counts and classes may be wrong."
        )
    if message := too_many(data.column("label")):
        lines.append(f"No run can start. {message}")
    if data.has_split:
        lines.append(
            f"Its own split has {splits['train']} training and {splits['test']} test images."
        )
    if not data.has_groups:
        lines.append("No groups are given. If several images show one plant, add a `group` column.")
    return lines


def inspect(
    path: str | PathLike,
    out: str | PathLike | None = None,
    image_types: Sequence[str] = ("scan",),
    ignore: Sequence[str] = (),
) -> Inspection:
    """Also writes inspection.html into `out`. Faulty files are listed, and not counted."""
    whole = read_dataset(path, image_types, ignore)
    folder = Path(out or f"results/runs/inspect-{whole.name}").expanduser().resolve()
    (output := Output(folder, "inspect")).check("inspection.html", "tables")
    account, unreadable = whole.account, dict(whole.faults())
    stopping = list(dict.fromkeys([*account.faults, *map(str, unreadable.values())]))
    data = whole.subset(i for i, each in enumerate(whole.samples) if each.file not in unreadable)
    if not len(data):
        more = [f"and {len(stopping) - PRINTED} more"] if len(stopping) > PRINTED else []
        raise InputError("\n".join(stopping[:PRINTED] + more))

    sure, likely = first_copies(data)
    copy_of = with_named_copies(data, likely)
    groups = joined(data.groups, kept_together(data, sure, likely))
    rows = [
        [
            printable(name),
            str(np.sum(members := data.labels == name)),
            str(len(set(groups[members]))),
        ]
        for name in data.classes
    ]
    scores = columns.column_scores(data, places(data.labels, data.classes), groups)
    passed_over = dict(account.passed_over)
    found = Inspection(
        [*_summary(data, groups, len(stopping)), *map(printable, columns.advice(scores))],
        Table(["Class", "Images", "Groups"], rows),
        {STOPPING: stopping, **_copies(data, copy_of), UNLABELLED: passed_over.pop(UNLABELLED, [])},
        folder / "inspection.html",
        account.read,
        passed_over,
        columns.table_of(scores),
    )
    with output.draft() as draft:
        html = render(
            "inspection.html",
            draft,
            name=data.name,
            found=found,
            sheet=_contact_sheet(data),
            legend=columns.LEGEND,
        )
        (draft / "inspection.html").write_text(printable(html), encoding="utf-8")
        output.install(draft, [str(Path(path).expanduser().resolve())])
    return found
