"""What a timing case is."""

import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Work = Callable[[], Any]  # what is timed; it returns its answer on the host, so a GPU has finished


class Trial(NamedTuple):
    size: int
    scratch: Path  # shared by the implementations and the cases of a family
    baseline_answer: Any  # None for the baseline itself, or where it was skipped


@dataclass(frozen=True)
class Implementation:
    prepare: Callable[[Trial], Work]
    needs: Sequence[str] = ()  # modules, or "R"
    device: str = "cpu"
    warm_up: bool = True  # off where nothing is kept between calls, or `prepare` has seen to it


def close(tolerance: float) -> Callable[[Any, Any], bool]:
    """Answers are the same within this share of the baseline's size."""
    return lambda ours, theirs: bool(
        np.linalg.norm(np.subtract(ours, theirs, dtype=float))
        <= tolerance * np.linalg.norm(np.ravel(theirs))
    )


@dataclass(frozen=True)
class Case:
    name: str
    about: str
    unit: str  # of its sizes
    sizes: Sequence[int]
    ours: Mapping[str, Implementation]
    baselines: Mapping[str, Implementation] = field(default_factory=dict)
    same: Callable[[Any, Any], bool] = field(default=close(1e-3))
    floor: float | None = None  # the least ratio
    goal: float | None = None
    limit: float | None = None  # the most seconds, where there is no baseline


def on_gpu(case: Case, sizes: Sequence[int]) -> Case:
    """For a case whose libraries use a GPU by themselves when they see one."""

    def moved(named: Mapping[str, Implementation]) -> dict[str, Implementation]:
        return {name: replace(each, device="gpu") for name, each in named.items()}

    return Case(
        f"{case.name}.gpu",
        f"The same as {case.name}, with the baseline also on a GPU",
        case.unit,
        sizes,
        moved(case.ours),
        moved(case.baselines),
        case.same,
        floor=1,
        goal=3,
    )


def shell(*arguments: Any) -> None:
    subprocess.run([sys.executable, "-m", "plantbench", *map(str, arguments)], check=True)
