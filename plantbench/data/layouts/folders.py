"""One folder for each class, with or without train and test above them."""

import posixpath

from plantbench.data.dataset import Sample
from plantbench.data.layouts.tree import Tree, composed, split_named
from plantbench.errors import InputError

UNREADABLE = (".heic", ".heif", ".avif", ".gif", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf")


def read(tree: Tree) -> list[Sample]:
    # A camera's raw file beside its JPEG is no loss. One alone would be.
    stems = {posixpath.splitext(file)[0] for file in tree.images}
    for file in tree.ending(*UNREADABLE):
        if "/" in file and posixpath.splitext(file)[0] not in stems:
            raise InputError(
                f"Can't read the format of {tree.root / file}. Save it as JPEG or PNG."
            )
    places = {file: file.split("/")[:-1] for file in tree.images if "/" in file}
    has_splits = all(split_named(folders[0]) for folders in places.values())
    samples = []
    for file, folders in places.items():
        split = split_named(folders.pop(0)) if has_splits else ""
        if not folders:
            raise InputError(f"{tree.root / file} is in no class's folder.")
        if len(folders) > 1:
            raise InputError(
                f"{(tree.root / file).parent} is a folder of images inside the class folder "
                f"{folders[0]!r}. Put each class's images directly in its folder, or list them "
                "in a labels.csv."
            )
        samples.append(Sample(file, composed(folders[0]), file, split=split))
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(sample.label for sample in samples):
        if (first := spellings.setdefault(label.casefold(), label)) != label:
            raise InputError(f"{tree.root} has class folders named both {first!r} and {label!r}.")
    return samples
