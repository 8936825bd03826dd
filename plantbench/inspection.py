"""What a data set holds, and what is wrong with it."""

from collections import Counter
from functools import partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from plantbench.data.dataset import Dataset
from plantbench.data.duplicates import first_copies, joined
from plantbench.data.layouts.load import load_dataset
from plantbench.data.layouts.tree import Tree
from plantbench.data.preprocess import framed
from plantbench.report.drawing import WIDTH
from plantbench.report.page import render
from plantbench.report.words import Table

SHEET_COLUMNS, SHEET_CLASSES, THUMBNAIL = 10, 150, 96
NAMES = 0.22  # of the sheet's width
PRINTED = 10  # lines of each kind of fault; the page has all


class Inspection(NamedTuple):
    summary: list[str]
    classes: Table
    faults: dict[str, list[str]]  # by kind
    page: Path

    def __str__(self) -> str:
        rows = [self.classes.header, *self.classes.rows]
        width = max(len(row[0]) for row in rows)
        lines = [
            *self.summary,
            "",
            *(r[0].ljust(width) + "".join(f"{c:>9}" for c in r[1:]) for r in rows),
        ]
        for kind, found in self.faults.items():
            lines += [
                "",
                f"{kind}: {len(found) or 'none'}",
                *(f"  {each}" for each in found[:PRINTED]),
            ]
            lines += [f"  and {len(found) - PRINTED} more"] * (len(found) > PRINTED)
        return "\n".join([*lines, "", f"Contact sheet and full lists: {self.page}"])


def _contact_sheet(data: Dataset) -> Figure:
    names, rng = np.unique(data.labels)[:SHEET_CLASSES], np.random.default_rng(0)
    sheet = np.full((len(names), THUMBNAIL + 4, SHEET_COLUMNS, THUMBNAIL + 4, 3), 255, np.uint8)
    for row, name in zip(sheet, names, strict=True):
        for column, i in enumerate(
            rng.permutation(np.flatnonzero(data.labels == name))[:SHEET_COLUMNS]
        ):
            row[2:-2, column, 2:-2] = framed(data.images[i], (THUMBNAIL, THUMBNAIL), pad=True)
    figure = Figure((WIDTH, (1 - NAMES) * WIDTH / SHEET_COLUMNS * len(names)))
    panel = figure.add_axes((NAMES, 0, 1 - NAMES, 1))
    panel.imshow(sheet.reshape(len(names) * (THUMBNAIL + 4), -1, 3))
    panel.set_yticks(
        (np.arange(len(names)) + 0.5) * (THUMBNAIL + 4), [name[:28] for name in names], size=8
    )
    panel.set(xticks=[], frame_on=False)
    return figure


def _copies(data: Dataset, copy_of: np.ndarray) -> dict[str, list[str]]:
    content = dict(zip(data.column("file"), data.file_hashes("file"), strict=True))
    found: dict[str, list[str]] = {"Exact duplicates": [], "Near duplicates": []}
    for files in dict.fromkeys(
        tuple(dict.fromkeys(s.file for s in each)) for each in data.copies(copy_of)
    ):
        kind = "Exact" if len({content[file] for file in files}) == 1 else "Near"
        found[f"{kind} duplicates"] += [", ".join(files)] * (len(files) > 1)
    conflicts = [
        ", ".join(f"{file} ({label})" for file, label in each) for each in data.conflicts(copy_of)
    ]
    return found | {"Duplicates with conflicting labels": conflicts}


def inspect(
    path: str | PathLike,
    out: str | PathLike | None = None,
    image_types: tuple[str, ...] = ("scan",),
) -> Inspection:
    """Also writes inspection.html into `out`. Unreadable files are listed, and not counted."""
    whole = load_dataset(path, image_types)
    unreadable = dict(whole.faults())
    data = whole.subset(
        i for i, sample in enumerate(whole.samples) if sample.file not in unreadable
    ).reduced()
    if not len(data):
        raise next(iter(unreadable.values()))
    copy_of = first_copies(data.root, data.column("file"), data.file_hashes("file"))
    groups, sizes = joined(data.groups, copy_of), data.sizes(range(len(data)))
    by_area = sizes[np.argsort(sizes.prod(1))][[0, len(data) // 2, -1]]
    splits = Counter(data.column("split"))
    summary = [
        f"{data.name}: {len(data)} images in {len(set(data.labels))} "
        f"classes and {len(set(groups))} groups, "
        f"from {len(set(data.column('file')))} files. "
        f"{sum(map(bool, data.column('mask')))} have masks.",
        "Sizes: smallest {}×{}, typical {}×{}, largest {}×{}.".format(*by_area.ravel()),
        *[f"Its own split has {splits['train']} training and {splits['test']} test images."]
        * data.has_split,
    ]
    if len(set(data.column("group"))) == len(data):
        summary.append(
            "No groups are given. If several images show one plant, add a `group` column."
        )
    rows = [
        [name, str(np.sum(members := data.labels == name)), str(len(set(groups[members])))]
        for name in np.unique(data.labels).tolist()
    ]
    listed = {*whole.column("file"), *whole.column("mask")}
    faults = {
        "Unreadable or faulty files": list(map(str, unreadable.values())),
        **_copies(data, copy_of),
        "Images that nothing labels": [
            file for file in Tree(data.root).images if file not in listed
        ],
    }
    folder = Path(out or f"results/runs/inspect-{data.name}").expanduser().resolve()
    found = Inspection(
        summary, Table(["Class", "Images", "Groups"], rows), faults, folder / "inspection.html"
    )
    html = render(
        "inspection.html", folder, name=data.name, found=found, sheet=partial(_contact_sheet, data)
    )
    found.page.write_text(html, encoding="utf-8")
    return found
