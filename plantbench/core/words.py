"""What all sentences share."""

import re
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


def as_name(text: str) -> str:
    """Fit for a Zarr group and for a file."""
    return re.sub(r"[^\w .-]+", "_", text).strip("_. ") or "data"


def p_text(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def percent(share: float) -> str:
    return "–" if np.isnan(share) else f"{share:.1%}"


def p_is(p: float) -> str:
    return p_text(p) if p < 0.001 else f"= {p_text(p)}"


def percent_within(share: float, low: float, high: float) -> str:
    return f"{share:.1%} ({100 * low:.1f} to {100 * high:.1f})"


def points_within(change: float, low: float, high: float) -> str:
    """A difference of two shares, with its interval."""
    return "–" if np.isnan(change) else f"{100 * change:.1f} ({100 * low:.1f} to {100 * high:.1f})"


def points(change: float, margin: float) -> str:
    return points_within(change, *np.clip([change - margin, change + margin], -1, 1))


def interval(low: float, high: float) -> str:
    return f"95% interval {low:.1%} to {high:.1%}"
