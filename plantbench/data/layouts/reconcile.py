"""Where several files or layouts label one folder: they must say the same."""

from plantbench.data.account import Account, some_of
from plantbench.data.dataset import Box, Sample
from plantbench.data.layouts import folders
from plantbench.data.layouts.reading import Found, Reading
from plantbench.data.layouts.split_lists import PRECEDENCE


def merged(reading: Reading, found: Found) -> list[Sample]:
    """Files that speak of one photograph must say the same, and then it counts once."""
    first: dict[str, tuple[str, set[Sample]]] = {}
    splits: dict[str, str] = {}
    for source, samples in found.items():
        said: dict[str, set[Sample]] = {}
        for sample in samples:
            said.setdefault(sample.file, set()).add(sample._replace(split="", others=()))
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
    everything = [sample for samples in found.values() for sample in samples]
    trained, tested = (
        {s.file for s in everything if s.split == part} for part in ("train", "test")
    )
    if both := sorted(trained & tested):
        reading.account.read.append(
            f"These are given for both training and testing, and count once: {some_of(both)}."
        )
    return [
        sample._replace(split=max(sample.split, splits.get(sample.file, ""), key=PRECEDENCE.index))
        for source, samples in found.items()
        for sample in samples
        if first[sample.file][0] == source
    ]


def agree(ours: list[Sample], theirs: list[Sample]) -> bool:
    """Boxes may differ by rounding, and classes may go by numbers."""
    left: dict[str, list[Sample]] = {}
    for sample in theirs:
        left.setdefault(sample.file, []).append(sample)
    pairs = set()
    for sample in ours:
        near = [each for each in left.get(sample.file, ()) if _is_near(each.box, sample.box)]
        if not near:
            return False
        left[sample.file].remove(other := max(near, key=lambda each: each.label == sample.label))
        pairs.add((sample.label, other.label))
    one_to_one = len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})
    same = all(a == b or (one_to_one and b.isdigit() and not a.isdigit()) for a, b in pairs)
    return same and len(ours) == len(theirs)


def _is_near(a: Box | None, b: Box | None) -> bool:
    return a == b or bool(a and b and all(abs(x - y) <= 2 for x, y in zip(a, b, strict=True)))


def check_against_folders(reading: Reading, source: str) -> None:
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
