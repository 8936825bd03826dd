"""Where a run's time went."""

from collections import defaultdict
from datetime import datetime

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from plantbench.core.blocks import Table
from plantbench.engine.progress import duration
from plantbench.report.contents import TaskRow
from plantbench.report.drawing import MUTED, panels

LONGEST_PAUSE = 120  # seconds with no task; a longer one is between two runs, and is left out
COLOURS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9")  # C7 is grey


def _computed(tasks: list[TaskRow]) -> list[TaskRow]:
    """Tasks with one key were computed once."""
    return list({task.key: task for task in tasks if task.state == "done"}.values())


def _by_step(tasks: list[TaskRow]) -> dict[str, list[TaskRow]]:
    """The step that took longest comes first."""
    found = defaultdict[str, list[TaskRow]](list)
    for task in _computed(tasks):
        found[task.step].append(task)
    longest_first = sorted(sorted(found), key=lambda step: -sum(t.seconds for t in found[step]))
    return {step: found[step] for step in longest_first}


def time_by_step(tasks: list[TaskRow]) -> Table:
    rows = []
    for step, own in _by_step(tasks).items():
        devices = ", ".join(sorted({task.device for task in own}))
        rows.append([step, str(len(own)), duration(sum(task.seconds for task in own)), devices])
    return Table(["Step", "Tasks", "Worker time", "Device"], rows)


def _starts(tasks: list[TaskRow]) -> dict[TaskRow, float]:
    """In seconds from the first, without the pauses."""
    clock = {task: datetime.fromisoformat(task.started).timestamp() for task in tasks}
    starts, skipped, busy_until = {}, 0.0, 0.0
    for task in sorted(tasks, key=lambda task: clock[task]):
        if clock[task] - busy_until > LONGEST_PAUSE:
            skipped += clock[task] - busy_until
        starts[task] = clock[task] - skipped
        busy_until = max(busy_until, clock[task] + task.seconds)
    return starts


def timeline(tasks: list[TaskRow]) -> Figure | None:
    if not (starts := _starts(_computed(tasks))):
        return None
    colours = dict(zip(_by_step(tasks), COLOURS, strict=False))
    workers = sorted({task.worker for task in starts})
    figure, (panel,) = panels(1, min(9, 1.3 + 0.25 * len(workers)))
    for row, worker in enumerate(workers):
        own = [task for task in starts if task.worker == worker]
        panel.broken_barh(
            [(starts[task] / 60, task.seconds / 60) for task in own],
            (row - 0.4, 0.8),
            facecolors=[colours.get(task.step, MUTED) for task in own],
            edgecolors="white",
            linewidth=0.2,
        )
    panel.set_yticks(range(len(workers)), workers, size=7)
    panel.set_xlabel("Minutes")
    handles = [
        Patch(color=colour, label=step) for step, colour in (colours | {"others": MUTED}).items()
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=5, fontsize=8)
    return figure
