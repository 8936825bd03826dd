"""What a timing case is, and how one implementation of it is measured."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

ENOUGH_SECONDS, LEAST_REPEATS, MOST_REPEATS = 1.5, 2, 9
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
    baselines: Mapping[str, Implementation] = field(default_factory=dict)  # at most one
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
    )


def shell(*arguments: Any) -> None:
    subprocess.run([sys.executable, "-m", "plantbench", *map(str, arguments)], check=True)


class Measurement(NamedTuple):
    seconds: list[float]
    peak_mb: float  # of the process and its children, libraries included
    answer: Any


def _watch_memory(peaks: list[int], done: threading.Event) -> None:
    process, children, ticks = psutil.Process(), list[psutil.Process](), 0
    while True:
        with suppress(psutil.Error):
            if ticks % 10 == 0:  # looking for children takes milliseconds
                children = process.children(recursive=True)
            peaks.append(sum(p.memory_info().rss for p in [process, *children] if p.is_running()))
        if done.wait(0.05):
            return
        ticks += 1


def measure(family: str, name: str, implementation: str, trial: Trial, log: Path) -> Measurement:
    """In a child process, whose chatter goes to the `log`."""
    with log.open("a") as stream:
        for descriptor in (1, 2):
            os.dup2(stream.fileno(), descriptor)
    case = next(
        c for c in import_module(f"plantbench.bench.cases.{family}").CASES if c.name == name
    )
    chosen = {**case.ours, **case.baselines}[implementation]
    work, seconds, peaks, done = chosen.prepare(trial), list[float](), [0], threading.Event()
    if chosen.warm_up:
        work()
    threading.Thread(target=_watch_memory, args=(peaks, done), daemon=True).start()
    try:
        while len(seconds) < LEAST_REPEATS or (
            sum(seconds) < ENOUGH_SECONDS and len(seconds) < MOST_REPEATS
        ):
            start = time.perf_counter()
            answer = work()
            seconds.append(time.perf_counter() - start)
    finally:
        done.set()
    return Measurement(seconds, max(*peaks, psutil.Process().memory_info().rss) / 2**20, answer)
