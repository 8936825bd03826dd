"""Telling the layouts apart."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from plantbench.data.dataset import Dataset, Sample
from plantbench.data.fetch import FOLDERS
from plantbench.data.layouts import detection, folders, imageclef, listings
from plantbench.data.layouts.tree import Tree, refuse_too_many
from plantbench.errors import InputError


def load_dataset(path: str | PathLike, image_types: Sequence[str] = ("scan",)) -> Dataset:
    """Read a folder in any layout of docs/data.md, or the table or COCO file that `path` names.

    `image_types` are the kinds of picture to take from an ImageCLEF package.
    """
    given = Path(path).expanduser().resolve()
    if not given.exists():
        hint = f" `plantbench fetch {given.name}` gets it." if given.name in FOLDERS else ""
        raise InputError(f"There is no data set at {given}.{hint}")
    if given.is_dir():
        tree = Tree(given)
        samples = (
            listings.read(tree, listings.find(given))
            or detection.coco(tree, tree.ending(".json"))
            or detection.voc(tree)
            or imageclef.read(tree, image_types)
            or detection.yolo(tree)
            or folders.read(tree)
        )
    elif given.suffix.lower() == ".json":  # COCO keeps these in a folder beside the images
        tree = Tree(given.parents[given.parent.name.lower() == "annotations"])
        samples = detection.coco(tree, [given.relative_to(tree.root).as_posix()])
    else:
        samples = listings.read(tree := Tree(given.parent), given)
    if not samples:
        raise InputError(
            f"{given} holds no labelled images. Expected one folder of images for each class, a "
            "table with the columns file and label, or COCO, VOC, YOLO or ImageCLEF annotations."
        )
    refuse_too_many(len(samples), given)
    return Dataset(tree.root, _train_or_test(given, samples))


def _train_or_test(source: Path, samples: list[Sample]) -> list[Sample]:
    """Validation images are for training, unless there are no test images."""
    splits = {sample.split for sample in samples}
    if len(splits) == 1:
        return [sample._replace(split="") for sample in samples]
    if "" in splits:
        stray = next(sample.file for sample in samples if not sample.split)
        raise InputError(f"In {source}, {stray!r} is in no split, though other images are.")
    test = "test" if "test" in splits else "val"
    return [s._replace(split="test" if s.split == test else "train") for s in samples]
