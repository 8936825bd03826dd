"""What the cases share: one thread, repeated runs, and a table of ratios against their floors."""

import csv
import platform
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from threadpoolctl import threadpool_info, threadpool_limits

T = TypeVar("T")


def timed(work: Callable[[int], T], repeats: int) -> tuple[float, list[T]]:
    """Median seconds of `work(repeat)` on one thread, and its results."""
    seconds, results = [], []
    with threadpool_limits(1):
        for repeat in range(repeats):
            start = time.perf_counter()
            results.append(work(repeat))
            seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), results


def finish(rows: list[dict], out: Path | None) -> None:
    """Print the rows and save them. Exit with 1 if one is under its floor or has a wrong answer."""
    blas = {lib.get("architecture") for lib in threadpool_info()} - {None}
    hardware = f"{platform.machine()}, one thread, BLAS kernels for {'/'.join(sorted(blas))}"
    for row in rows:
        row["met"] = bool(row["same_answer"] and row["ratio"] >= row["floor"])
        row["hardware"] = hardware
    for stream in [sys.stdout, *([out.open("w", newline="")] if out else [])]:
        writer = csv.DictWriter(stream, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        stream.flush()
    sys.exit(0 if all(row["met"] for row in rows) else 1)
