"""Reading a whole folder: choosing its layout, and accounting for every file in it."""

import os
from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path

from plantbench.data.account import Account, refuse, some_of
from plantbench.data.classes import plain
from plantbench.data.dataset import Dataset, Sample
from plantbench.data.depth import depth_of
from plantbench.data.fetch import FOLDERS
from plantbench.data.layouts import (
    coco,
    cvat,
    folders,
    imageclef,
    leftovers,
    listings,
    reconcile,
    voc,
    yolo,
)
from plantbench.data.layouts.reading import SLIVERS, Layout, Reading
from plantbench.data.layouts.split_lists import with_split
from plantbench.data.layouts.tree import Tree, refuse_too_many
from plantbench.data.layouts.yolo_names import YAML, parsed
from plantbench.errors import InputError, printable

LAYOUTS = [module.LAYOUT for module in (listings, coco, cvat, voc, imageclef, yolo)]


def load_dataset(
    path: str | PathLike, image_types: Sequence[str] = ("scan",), ignore: Sequence[str] = ()
) -> Dataset:
    """Read a folder in any layout of docs/data.md, or the table or annotations that `path` names.

    `image_types` are the kinds of picture to take from an ImageCLEF package. Files and folders that
    match a pattern in `ignore` count as absent.
    """
    data = read_dataset(path, image_types, ignore)
    refuse(data.account.faults)
    return data


def read_dataset(
    path: str | PathLike, image_types: Sequence[str], ignore: Sequence[str]
) -> Dataset:
    """As far as it can be read. Its account has the faults."""
    given = Path(path).expanduser().resolve()
    if not given.exists():
        hint = f" `plantbench fetch {given.name}` gets it." if given.name in FOLDERS else ""
        raise InputError(f"There is no data set at {given}.{hint}")
    tree = Tree(_root_of(given), [ignore] if isinstance(ignore, str) else ignore)
    reading = Reading(tree, image_types)
    account = reading.account
    if given.is_dir():
        samples = _read_folder(reading)
    else:
        layout, files = _layout_of(tree, given)
        samples = _read(reading, layout, files)
        samples = with_split(reading, samples, by_lists=bool(reading.splits))
        near = Tree(tree.root, tree.patterns, {s.file.partition("/")[0] for s in samples})
        leftovers.account_for(near, reading, samples, stopping=lambda *_: False)
    _check_names(tree, samples, account)
    if len(account.passed_over.get(SLIVERS, ())) > len(samples):
        account.faults.append(f"Most boxes of {given} are under a pixel wide. Are they in pixels?")
    if not samples and not account.faults:
        account.faults.append(
            f"{given} holds no labelled images. Expected one folder of images for each class, a "
            "table with the columns file and label, or COCO, CVAT, VOC, YOLO or ImageCLEF "
            "annotations."
        )
    refuse_too_many(len(samples), given)
    account.faults = list(dict.fromkeys(map(printable, account.faults)))
    account.read = list(map(printable, account.read))
    depth = depth_of(tree.root, (sample.file for sample in samples), account)
    return Dataset(tree.root, samples, depth, account=account)


def _root_of(given: Path) -> Path:
    if given.is_dir():
        return given
    if given.suffix.lower() in YAML:
        try:
            named = given.parent / parsed(given.read_text(encoding="utf-8-sig")).get("path", "")
        except (ValueError, TypeError) as error:
            raise InputError(f"Can't read {given}: {' '.join(str(error).split())}") from None
        return named.resolve() if named.is_dir() else given.parent
    # COCO keeps its files in a folder beside the images.
    is_apart = given.suffix.lower() == ".json" and given.parent.name.lower() == "annotations"
    return given.parent.parent if is_apart else given.parent


def _layout_of(tree: Tree, given: Path) -> tuple[Layout, list[str]]:
    file, suffix = Path(os.path.relpath(given, tree.root)).as_posix(), given.suffix.lower()
    if suffix in YAML:
        return yolo.LAYOUT._replace(read=partial(yolo.read, yaml_file=file)), yolo.find(tree)
    if suffix in leftovers.SPREADSHEETS:
        raise InputError(f"{given} {leftovers.CLOSED.cause}.")
    return {".json": coco.LAYOUT, ".xml": cvat.LAYOUT}.get(suffix, listings.LAYOUT), [file]


def _read(reading: Reading, layout: Layout, files: list[str]) -> list[Sample]:
    if files:
        reading.account.read.append(f"Read as {layout.name}, from {some_of(files)}.")
    samples = reconcile.merged(reading, layout.read(reading, files))
    reading.used.update(files)
    return samples


def _read_folder(reading: Reading) -> list[Sample]:
    tree, account = reading.tree, reading.account
    if chosen := listings.chosen_by_name(tree):
        samples = _read(reading, listings.LAYOUT, chosen)
    elif present := [(layout, files) for layout in LAYOUTS if (files := layout.find(tree))]:
        samples = _read(reading, *present[0])
        for layout, files in present[1:]:
            _compare(reading, present[0][1][0], samples, layout, files)
        reconcile.check_against_folders(reading, present[0][1][0])
    else:
        samples = folders.read(tree, account)
        account.read.append("Read as one folder for each class.")
    by_folders = not reading.used
    has_column = bool(chosen) and any(sample.split for sample in samples)
    samples = with_split(reading, samples, by_lists=not has_column)

    def stopping(file: str, doubt: leftovers.Doubt) -> bool:
        is_saved_again = leftovers.has_twin(file, reading.used)
        return by_folders or (doubt.grave and not chosen and not is_saved_again)

    leftovers.account_for(tree, reading, samples, stopping)
    return samples


def _compare(
    reading: Reading, source: str, samples: list[Sample], layout: Layout, files: list[str]
) -> None:
    """Many data sets come in several formats. That is harmless while those agree."""
    again = Reading(reading.tree, reading.image_types)
    theirs = _read(again, layout, files)
    reading.used |= again.used
    reading.splits = reading.splits or again.splits
    if reconcile.agree(samples, theirs):
        reading.account.pass_over(f"The same labels again, as {layout.name}", files)
    else:
        reading.account.faults.append(
            f"{reading.tree.root} is labelled by {source} and also by {files[0]}, and they differ. "
            "Give the one to use as the data, or ignore the other."
        )


def _check_names(tree: Tree, samples: list[Sample], account: Account) -> None:
    for file in (s.file for s in samples if not s.file.isascii() and printable(s.file) != s.file):
        account.faults.append(f"The name of {tree.root / file} isn't in UTF-8. Rename it.")
    spellings: dict[str, Sample] = {}
    for label, sample in {sample.label: sample for sample in samples}.items():
        if (first := spellings.setdefault(plain(label), sample)).label != label:
            account.faults.append(
                f"{tree.root} has classes named both {first.label!r} and {label!r}: {sample.file} "
                f"has the label {label!r}, but others spell it {first.label!r}."
            )
