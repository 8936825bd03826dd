"""Telling people how a run is going: in the terminal, and in the status file."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.text import Text

SECONDS_BETWEEN_LINES = 30  # in a log file, where the line can't be redrawn


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def summary(status: dict[str, Any]) -> str:
    counts = Counter(task["state"] for task in status["tasks"])
    parts = [f"{counts['done'] + counts['stored']} of {counts.total()} tasks done"]
    parts += [
        f"{counts[state]} {state}" for state in ("running", "failed", "blocked") if counts[state]
    ]
    if status["seconds_left"] is not None:
        parts.append(f"about {duration(status['seconds_left'])} left")
    return ", ".join(parts) + (
        f". Waiting: {status['waiting_for']}" if status["waiting_for"] else ""
    )


def failures(status: dict[str, Any]) -> list[str]:
    """A line for each cause, since a pool that is down fails many tasks alike."""
    by_cause: dict[str, list[dict[str, Any]]] = {}
    for task in status["tasks"]:
        if task["state"] == "failed":
            by_cause.setdefault(task["cause"], []).append(task)
    return [
        f"{first['name']}{f' and {len(rest)} more' if rest else ''} failed: {cause}"
        + (f"\n  Log: {first['log']}" if first["log"] else "")
        for cause, (first, *rest) in by_cause.items()
    ]


def overview(status: dict[str, Any], driver_alive: bool) -> str:
    """The whole of `plantbench status`."""
    if not driver_alive:  # a killed driver leaves its last status behind
        tasks = [
            t | {"state": "waiting"} if t["state"] == "running" else t for t in status["tasks"]
        ]
        status = {"tasks": tasks, "seconds_left": None, "waiting_for": ""}
    counts = Counter((t["step"], t["state"].replace("stored", "done")) for t in status["tasks"])
    states = ("done", "running", "waiting", "failed", "blocked")
    if driver_alive:
        headline = "Running"
    elif all(state == "done" for _, state in counts):
        headline = "Finished"
    else:
        headline = "Not running (the same command resumes it)"
    lines = [f"{headline}: {summary(status)}.", "", " " * 18 + "".join(f"{s:>9}" for s in states)]
    for step in dict.fromkeys(step for step, _ in counts):
        lines.append(f"{step:18}" + "".join(f"{counts[step, s] or '':>9}" for s in states).rstrip())
    running = [f"{t['name']} is running" for t in status["tasks"] if t["state"] == "running"]
    return "\n".join([*lines, "", *running, *failures(status)]).rstrip()


class Progress:
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._live: Live | None = None
        self._printed = 0.0
        self._announced: set[str] = set()

    def say(self, message: str) -> None:
        self._console.print(message)

    @contextmanager
    def live(self) -> Iterator[None]:
        if not self._console.is_terminal:
            yield
            return
        with Live(console=self._console, transient=True) as self._live:
            yield

    def show(self, status: dict[str, Any]) -> None:
        for task in status["tasks"]:
            if task["state"] == "failed" and task["cause"] not in self._announced:
                self._announced.add(task["cause"])
                self.say(f"{task['name']} failed: {task['cause']}")
        if self._live is not None:
            running = [task["name"] for task in status["tasks"] if task["state"] == "running"]
            self._live.update(
                Text.assemble(summary(status), *((f"\n  {n}", "dim") for n in running[:8]))
            )
        elif time.monotonic() - self._printed > SECONDS_BETWEEN_LINES:
            self._printed = time.monotonic()
            self.say(f"{time.strftime('%H:%M:%S')} {summary(status)}")
