"""Reading a whole folder: choosing its layout, and accounting for every file in it."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path

from plantbench.data.account import UNLABELLED, Account, refuse, some_of
from plantbench.data.dataset import SYNTHETIC_MARK, Dataset, Sample
from plantbench.data.depth import depth_of
from plantbench.data.fetch import FOLDERS
from plantbench.data.layouts import coco, cvat, folders, imageclef, leftovers, listings, voc, yolo
from plantbench.data.layouts.reading import SLIVERS, Found, Layout, Reading
from plantbench.data.layouts.split_lists import PRECEDENCE, with_split
from plantbench.data.layouts.tree import Tree, refuse_too_many
from plantbench.data.layouts.yolo_names import YAML, parsed
from plantbench.errors import InputError, printable

LAYOUTS = [module.LAYOUT for module in (listings, coco, cvat, voc, imageclef, yolo)]
IGNORE = "If it has no bearing on the labels, remove it or list it in the setting `ignore`."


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
        inside = named.is_dir() and named.resolve().is_relative_to(given.parent)
        return named.resolve() if inside else given.parent
    # COCO keeps its files in a folder beside the images.
    is_apart = given.suffix.lower() == ".json" and given.parent.name.lower() == "annotations"
    return given.parent.parent if is_apart else given.parent


def _layout_of(tree: Tree, given: Path) -> tuple[Layout, list[str]]:
    file, suffix = Path(os.path.relpath(given, tree.root)).as_posix(), given.suffix.lower()
    if suffix in YAML:
        return yolo.LAYOUT._replace(read=partial(yolo.read, yaml_file=file)), yolo.find(tree)
    if suffix in leftovers.CLOSED_TABLES:
        raise InputError(f"{given} {leftovers.CLOSED.cause}.")
    return {".json": coco.LAYOUT, ".xml": cvat.LAYOUT}.get(suffix, listings.LAYOUT), [file]


def _read(reading: Reading, layout: Layout, files: list[str]) -> list[Sample]:
    if files:
        reading.account.read.append(f"Read as {layout.name}, from {some_of(files)}.")
    samples = _merged(reading, layout.read(reading, files))
    reading.used.update(files)
    return samples


def _merged(reading: Reading, found: Found) -> list[Sample]:
    """Files that speak of one photograph must say the same, and then it counts once."""
    first: dict[str, tuple[str, set[Sample]]] = {}
    splits: dict[str, str] = {}
    for source, samples in found.items():
        said: dict[str, set[Sample]] = {}
        for sample in samples:
            said.setdefault(sample.file, set()).add(sample._replace(split=""))
        for photo, own in said.items():
            if (other := first.setdefault(photo, (source, own)))[1] != own:
                reading.account.faults.append(
                    f"In {reading.tree.root}, {other[0]} and {source} differ on {photo!r}. Remove "
                    "the one that is out of date, or ignore it."
                )
        for sample in (sample for sample in samples if first[sample.file][0] != source):
            splits[sample.file] = max(
                sample.split, splits.get(sample.file, ""), key=PRECEDENCE.index
            )
    return [
        sample._replace(split=max(sample.split, splits.get(sample.file, ""), key=PRECEDENCE.index))
        for source, samples in found.items()
        for sample in samples
        if first[sample.file][0] == source
    ]


def _read_folder(reading: Reading) -> list[Sample]:
    tree, account = reading.tree, reading.account
    if chosen := listings.chosen_by_name(tree):
        samples = _read(reading, listings.LAYOUT, chosen)
    elif present := [(layout, files) for layout in LAYOUTS if (files := layout.find(tree))]:
        samples = _read(reading, *present[0])
        for layout, files in present[1:]:
            _compare(reading, present[0][1][0], samples, layout, files)
        _check_against_folders(reading, present[0][1][0])
    else:
        samples = folders.read(tree, account)
        account.read.append("Read as one folder for each class.")
    by_folders = not reading.used
    has_column = bool(chosen) and any(sample.split for sample in samples)
    samples = with_split(reading, samples, by_lists=not has_column)

    images = set(tree.images)
    known = images | reading.used | {SYNTHETIC_MARK, *tree.unreadable_pictures}
    doubts = []
    for file in (file for file in tree.files if file not in known):
        doubt = None if tree.is_twin(file) else leftovers.doubt_about(tree, file, samples)
        if doubt is None:
            account.pass_over("Files that label no images", [] if file in reading.lists else [file])
        elif by_folders or (doubt.grave and not chosen and not leftovers.has_twin(file, known)):
            doubts.append(f"{tree.root / file} {doubt.cause}. {IGNORE}")
        else:
            account.pass_over("Tables and annotations that weren't used", [file])
    account.faults[:0] = doubts  # they may be the cause of the others
    labelled = {file for sample in samples for file in (sample.file, sample.mask)}
    account.pass_over(UNLABELLED, (file for file in tree.images if file not in labelled))
    account.pass_over("Pictures in formats that can't be read", tree.unreadable_pictures)
    account.pass_over("Links that lead nowhere", tree.dead_links)
    account.pass_over("Ignored, as asked", tree.ignored)
    account.pass_over("plantbench's own output", tree.own_output)
    return samples


def _compare(
    reading: Reading, source: str, samples: list[Sample], layout: Layout, files: list[str]
) -> None:
    """Many data sets come in several formats. That is harmless while those agree."""
    again = Reading(reading.tree, reading.image_types)
    theirs = _read(again, layout, files)
    by_number = all(sample.label.isdigit() for sample in theirs)
    counts = [Counter((s.file, by_number or s.label) for s in each) for each in (samples, theirs)]
    reading.used |= again.used
    reading.splits = reading.splits or again.splits
    reading.account.pass_over(f"The same labels again, as {layout.name}", files)
    if counts[0] != counts[1]:
        reading.account.faults.append(
            f"{reading.tree.root} is labelled by {source} and also by {files[0]}, and they differ. "
            "Give the one to use as the data, or ignore the other."
        )


def _check_against_folders(reading: Reading, source: str) -> None:
    """A few stray annotations mustn't take the place of whole folders of classes."""
    by_folders = folders.read(reading.tree, Account())
    classes = {sample.label for sample in by_folders}
    covered = [sample.label for sample in by_folders if sample.file in reading.mentioned]
    if len(classes) > 1 and (2 * len(covered) <= len(by_folders) or classes - set(covered)):
        reading.account.faults.append(
            f"{reading.tree.root} seems to have a folder for each class, but {source} or its like "
            f"label {len(covered):,} of the {len(by_folders):,} images in those. Ignore either "
            "the annotations or the folders that they don't cover."
        )


def _check_names(tree: Tree, samples: list[Sample], account: Account) -> None:
    for file in (s.file for s in samples if not s.file.isascii() and printable(s.file) != s.file):
        account.faults.append(f"The name of {tree.root / file} isn't in UTF-8. Rename it.")
    spellings: dict[str, Sample] = {}
    for label, sample in {sample.label: sample for sample in samples}.items():
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(". ").lstrip()
        plain = re.sub(r"(?<=[^\W_])[\s_-]+(?=[^\W_])", " ", plain)
        if (first := spellings.setdefault(plain, sample)).label != label:
            account.faults.append(
                f"{tree.root} has classes named both {first.label!r} and {label!r}: {sample.file} "
                f"has the label {label!r}, but others spell it {first.label!r}."
            )
