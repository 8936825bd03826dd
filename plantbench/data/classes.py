"""The names of classes: their order, and their spelling."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

import numpy as np

NUMBER = re.compile(r"([-+]?\d+(?:[.,]\d+)?) ?%?")
ALIKE = 0.85  # the share of their letters that two spellings of one name have in common
FEW = 10  # classes


def numbers_in(names: Iterable[str]) -> np.ndarray | None:
    """None unless each is a number, like 3, 2.5, 2,5 or 10%."""
    matches = [NUMBER.fullmatch(name) for name in names]
    values = [float(match[1].replace(",", ".")) for match in matches if match]
    return np.array(values) if len(values) == len(matches) else None


def in_order(labels: Iterable[str]) -> list[str]:
    """The distinct ones: by value if all are numbers, and else as text."""
    names = sorted(set(labels))
    values = numbers_in(names)
    return names if values is None else [names[i] for i in np.argsort(values, kind="stable")]


def places(labels: Iterable[str], classes: Sequence[str]) -> np.ndarray:
    place = {name: number for number, name in enumerate(classes)}
    return np.array([place[label] for label in labels])


def plain(name: str) -> str:
    """The same for names that differ only as a slip in typing would make them."""
    name = unicodedata.normalize("NFKC", name).casefold().rstrip(". ").lstrip()
    name = re.sub(r"^(\d+)\.0+$", r"\1", name)
    return re.sub(r"(?<=[^\W_])[\s_-]+(?=[^\W_])", " ", name)


def are_alike(first: str, second: str) -> bool:
    """Whether they may be two spellings of one name, like "gray spot" and "GreySpot"."""
    if (values := numbers_in([first, second])) is not None:
        return bool(values[0] == values[1])
    a, b = (re.sub(r"[\W_]", "", plain(name)) for name in (first, second))
    has_same_digits = re.findall(r"\d+", a) == re.findall(r"\d+", b)
    return has_same_digits and SequenceMatcher(None, a, b).ratio() >= ALIKE


def too_many(labels: Sequence[str]) -> str | None:
    """What to tell a user whose labels are nearly all different."""
    classes = in_order(labels)
    if len(classes) < FEW or 2 * len(classes) <= len(labels):
        return None
    remedy = "Is that column really the class, and not the plant's or the file's name?"
    if numbers_in(classes) is not None:
        remedy = "To classify by a measurement, round it to a few grades, like 0 to 4."
    return (
        f"The {len(labels)} images have {len(classes)} different labels, from {classes[0]!r} to "
        f"{classes[-1]!r}, so most classes would have one image. {remedy}"
    )
