"""What all sentences share."""

from typing import NamedTuple

import numpy as np

ALPHA = 0.05


class Citation(NamedTuple):
    """The methods list the `reference` of each one whose `name` they use."""

    name: str
    reference: str

    def __str__(self) -> str:
        return self.name


def listed(words: list[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def p_text(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def percent(share: float) -> str:
    return "–" if np.isnan(share) else f"{share:.1%}"


def p_is(p: float) -> str:
    return p_text(p) if p < 0.001 else f"= {p_text(p)}"


def points(change: float, margin: float) -> str:
    """A difference of two shares, with its interval."""
    low, high = np.clip([change - margin, change + margin], -1, 1)
    return f"{100 * change:.1f} ({100 * low:.1f} to {100 * high:.1f})"


def interval(low: float, high: float) -> str:
    return f"95% interval {low:.1%} to {high:.1%}"
