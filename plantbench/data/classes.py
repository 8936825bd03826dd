"""The names of classes: their order, and their spelling."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

import numpy as np

NUMBER = re.compile(r"([-+]?\d+(?:[.,]\d+)?) ?%?")
ALIKE, WORDS_ALIKE = 0.85, 0.75  # the share of letters that two spellings have in common
MEANINGFUL = re.compile(r"\d+|\b(?:un|non|not)")  # few letters, which make another class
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


def _likeness(a: str, b: str) -> float:
    return SequenceMatcher(None, a, b).ratio()


def are_alike(first: str, second: str) -> bool:
    """Whether they may be two spellings of one name, like "gray spot" and "GreySpot"."""
    if (values := numbers_in([first, second])) is not None:
        return bool(values[0] == values[1])
    words = [re.findall(r"[^\W_]+", plain(name)) for name in (first, second)]
    a, b = map("".join, words)
    if MEANINGFUL.findall(plain(first)) != MEANINGFUL.findall(plain(second)) and a != b:
        return False
    pairs = zip(*words, strict=True) if len(words[0]) == len(words[1]) else ()
    return _likeness(a, b) >= ALIKE and all(_likeness(*pair) >= WORDS_ALIKE for pair in pairs)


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
