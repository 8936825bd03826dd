"""Spearman's rank correlation test, with the p-values of R's pspearman package."""

from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike
from scipy.special import ndtr

from plantbench.errors import InputError

LARGEST_ENUMERATED = 9


class Test(NamedTuple):
    statistic: float
    pvalue: float


@cache
def _all_statistics(n: int) -> np.ndarray:
    """S for each of the n! rankings."""
    return ((np.array(list(permutations(range(n)))) - np.arange(n)) ** 2).sum(1)


def _tail(s: float, n: int, upper: bool) -> float:
    """P(S ≥ s), or else P(S < s): algorithm AS 89 (Best and Roberts 1975)."""
    if s <= 0 or s > n * (n * n - 1) / 3:
        return float(upper == (s <= 0))
    if n <= LARGEST_ENUMERATED:
        return float(np.mean((_all_statistics(n) >= s) == upper))
    x = (6 * (s - 1) / (n * (n * n - 1)) - 1) * np.sqrt(n - 1)
    by_power_of_n = [
        polyval(x * x, [0.2274, -0.0758]),
        polyval(x * x, [0.2531, 0.1033, -0.0879, 0.0072]),
        polyval(x * x, [0.1745, 0.3932, -0.0151, -0.0831, 0.0131, -0.00046]),
    ]
    edgeworth = x / n * polyval(1 / n, by_power_of_n) * np.exp(-x * x / 2)
    return float(np.clip(ndtr(-x) + edgeworth if upper else ndtr(x) - edgeworth, 0, 1))


def spearman_test(x: ArrayLike, y: ArrayLike) -> Test:
    """ρ and its two-sided p-value; both are NaN if x or y is constant.

    Without ties and for 10 ≤ n ≤ 22, pspearman looks p up in exact tables, where this uses the
    series. Class labels always have ties.
    """
    from scipy.stats import rankdata  # slow to import

    a, b = np.asarray(x), np.asarray(y)
    if a.ndim != 1 or a.shape != b.shape or len(a) < 2:
        raise InputError(f"x and y must be vectors of one length ≥ 2, not {a.shape} and {b.shape}")
    if (a != a).any() or (b != b).any():
        raise InputError("x and y must not hold NaN")
    n = len(a)
    a, b = (np.unique(each, return_inverse=True)[1] for each in (a, b))
    if not a.any() or not b.any():
        return Test(np.nan, np.nan)
    # Rounded exactly as R's cor() rounds, since at small n the last bit of S can move p a step.
    u, v = ((rankdata(each) - (n + 1) / 2).astype(np.longdouble) for each in (a, b))
    spread = float(np.sqrt(u @ u / (n - 1))) * float(np.sqrt(v @ v / (n - 1)))
    rho = min(1.0, max(-1.0, float(u @ v / (n - 1)) / spread))
    s = (n**3 - n) * (1 - rho) / 6
    if min(a.max(), b.max()) == n - 1:  # no ties, so S is an even number
        s = 2 * round(s / 2)
    tail = _tail(s, n, upper=True) if s > (n**3 - n) / 6 else _tail(s + 2, n, upper=False)
    return Test(rho, min(1.0, 2 * tail))
