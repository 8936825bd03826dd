"""A data set's own split: from its folders and tables, or from files that list each part."""

import posixpath
import re

from plantbench.data.account import some_of
from plantbench.data.dataset import Sample
from plantbench.data.images import SUFFIXES
from plantbench.data.layouts.locate import locate
from plantbench.data.layouts.reading import Reading
from plantbench.data.layouts.tree import Tree, stem_of, without_suffix
from plantbench.data.layouts.words import split_named, split_of, split_of_listing
from plantbench.errors import InputError

PRECEDENCE = ("", "train", "val", "test")  # for an image that is given two


def _lists(tree: Tree, used: set[str]) -> list[tuple[str, str]]:
    """The files that are named after a split, each with that. Plain names come before others."""
    files = [file for file in tree.ending(".txt", ".lst", ".csv") if file not in used]
    files = [file for file in files if not tree.is_named_after_an_image(file)]
    files = [file for file in files if "ImageSets/Main/" in file] or files  # VOC has others too
    names = {file: without_suffix(posixpath.basename(file)) for file in files}
    plain = {file: split_named(name) for file, name in names.items()}
    loose = {file: split_of_listing(name) for file, name in names.items()}
    chosen = loose if "train" not in plain.values() and "train" in loose.values() else plain
    return [(file, split) for file, split in chosen.items() if split]


def _name_in(tree: Tree, line: str, is_table: bool) -> str:
    """Lists may have a class after each name, or other columns."""
    cells = [cell.strip().strip('"') for cell in re.split(r"[,;\t]", line)]
    parts = cells if is_table else [line.strip('"'), line.rpartition(" ")[0].strip(), *cells]
    named = [part for part in parts if stem_of(part) in tree.by_stem]
    return max(named, key=lambda name: name.lower().endswith(SUFFIXES), default=line)


def _listed(tree: Tree, file: str) -> set[str]:
    try:
        text = (tree.root / file).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError):
        raise InputError(f"Can't read the split in {tree.root / file}. Save it as UTF-8.") from None
    lines = filter(None, map(str.strip, text.splitlines()))
    names = [_name_in(tree, line, file.lower().endswith(".csv")) for line in lines]
    found = locate(tree, file, names)
    for name in (name for name, files in found.items() if len(files) > 1):
        raise InputError(f"In {tree.root / file}, {name!r} could be {some_of(found[name])}.")
    return {files[0] for files in found.values() if files}


def _given(reading: Reading) -> dict[str, tuple[str, str]]:
    """Each image's split, and the file that says so."""
    tree, given = reading.tree, dict[str, tuple[str, str]]()
    parts = reading.splits or [(file, file, split) for file, split in _lists(tree, reading.used)]
    for source, path, split in sorted(parts, key=lambda part: PRECEDENCE.index(part[2])):
        with reading.account.trying():
            if (tree.root / path).is_dir():
                images = {file for file in tree.images if file.startswith(f"{path}/")}
            elif images := _listed(tree, path):
                reading.lists.append(source := path)
            for file in sorted(images):
                before, other = given.get(file, ("", source))
                if (before, split) == ("train", "test") and source != other:
                    raise InputError(
                        f"In {tree.root}, {file!r} is for training by {other}, and for testing by "
                        f"{source}. Mend those files, or ignore them."
                    )
                given[file] = split, source
    return given


def with_split(reading: Reading, samples: list[Sample], by_lists: bool) -> list[Sample]:
    """Validation images are for training, unless there are no test images."""
    root, account = reading.tree.root, reading.account
    given = _given(reading) if by_lists else {}
    listed = {split for split, _ in given.values()}
    if len(listed) > 1 or (listed - {"train"} and not any(sample.split for sample in samples)):
        rest = "" if "train" in listed else "train"
        samples = [s._replace(split=given.get(s.file, [s.split or rest])[0]) for s in samples]
        source = some_of(sorted({source for _, source in given.values()}))
    else:
        source = "its folders' and files' names or its table"
    splits = {sample.split for sample in samples}
    if len(splits) <= 1 or listed == {"train"}:
        account.pass_over("Lists that give no one split", reading.lists)
    if len(splits) <= 1:
        if len({split_of(sample.file) for sample in samples} - {""}) > 1:
            account.read.append(
                "Its images lie in folders that are named like splits. Those are not used, since "
                "the table has no split column."
            )
        return [sample._replace(split="") for sample in samples]
    if strays := list(dict.fromkeys(sample.file for sample in samples if not sample.split)):
        account.faults.append(
            f"In {root}, {some_of(strays)} {'are' if strays[1:] else 'is'} in no split, though "
            f"other images are, by {source}."
        )
    test = "test" if "test" in splits else "val"
    use = "training" if test == "test" else "test"
    account.read.append(
        f"Its own split is from {source}."
        + (f" The validation images count as {use} images." if "val" in splits else "")
    )
    return [s._replace(split="test" if s.split == test else "train") for s in samples]
