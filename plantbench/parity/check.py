"""One row of the parity table."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Check(NamedTuple):
    name: str
    against: str
    data: str
    difference: float | None  # the largest; None if the check couldn't run
    tolerance: float
    note: str = ""

    @property
    def verdict(self) -> str:
        if self.difference is None:
            return "not run"
        return "ok" if self.difference <= self.tolerance else "MISS"


def largest_difference(ours: ArrayLike, theirs: ArrayLike, relative: bool = False) -> float:
    """NaN on both sides is agreement. On one side, or with unequal shapes, it is a miss."""
    a, b = np.asarray(ours, dtype=float), np.asarray(theirs, dtype=float)
    if a.size != b.size or not a.size:
        return np.inf
    a, b = a.ravel(), b.ravel()
    gap = np.where(np.isnan(a) & np.isnan(b), 0, np.abs(a - b)).max()
    return float(
        np.nan_to_num(gap / np.abs(b).max() if relative else gap, nan=np.inf, posinf=np.inf)
    )
