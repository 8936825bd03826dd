"""A check's answer, as verdicts.csv has it."""

from typing import Literal, NamedTuple

Answer = Literal["yes", "no", "unknown"]
EFFECT = 0.1  # of balanced accuracy over chance. A "no" must rule out this much


class Verdict(NamedTuple):
    """A "no" is a claim too. An "unknown" says in its summary what would settle it."""

    check: str
    answer: Answer
    summary: str
    model: str = ""  # none, for a verdict on the data
    protocol: str = ""  # by default the main one


def flag(name: str, answer: Answer) -> dict[str, float]:
    """For metrics.csv."""
    return {} if answer == "unknown" else {name: float(answer == "yes")}
