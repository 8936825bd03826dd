"""One implementation of a case, timed in a child process whose chatter goes to a log."""

import os
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from plantbench.bench.case import Trial, Work

_prepared: list[Work] = []  # at most one


class Lap(NamedTuple):
    seconds: float
    peak_mb: float  # of the process and its children, libraries included
    answer: Any


def _watch_memory(peaks: list[int], done: threading.Event) -> None:
    process, children, ticks = psutil.Process(), list[psutil.Process](), 0
    while not done.wait(0.05):  # so a short lap isn't disturbed at all
        with suppress(psutil.Error):
            if ticks % 10 == 0:  # looking for children takes milliseconds
                children = process.children(recursive=True)
            peaks.append(sum(p.memory_info().rss for p in [process, *children] if p.is_running()))
        ticks += 1


def prepare(family: str, name: str, implementation: str, trial: Trial, log: Path) -> Lap:
    """Returns the first lap."""
    with log.open("a") as stream:
        for descriptor in (1, 2):
            os.dup2(stream.fileno(), descriptor)
    cases = import_module(f"plantbench.bench.cases.{family}").CASES
    case = next(each for each in cases if each.name == name)
    chosen = {**case.ours, **case.baselines}[implementation]
    _prepared.clear()
    _prepared.append(work := chosen.prepare(trial))
    if chosen.warm_up:
        work()
    return lap()


def lap() -> Lap:
    peaks, done = [0], threading.Event()
    threading.Thread(target=_watch_memory, args=(peaks, done), daemon=True).start()
    try:
        start = time.perf_counter()
        answer = _prepared[0]()
        seconds = time.perf_counter() - start
    finally:
        done.set()
    return Lap(seconds, max(*peaks, psutil.Process().memory_info().rss) / 2**20, answer)
