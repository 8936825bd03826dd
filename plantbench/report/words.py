"""What all sentences and tables share."""

from typing import NamedTuple

import numpy as np

ALPHA = 0.05


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def p_text(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def percent(share: float) -> str:
    return "–" if np.isnan(share) else f"{share:.1%}"


def p_is(p: float) -> str:
    return p_text(p) if p < 0.001 else f"= {p_text(p)}"
