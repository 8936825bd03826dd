"""What was run, and where the time went."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from plantbench.engine.progress import duration
from plantbench.report.drawing import MUTED, panels
from plantbench.report.results import DatasetResults
from plantbench.report.words import Table

LONGEST_PAUSE = 120  # seconds with no task; a longer one is between two runs, and is left out
COLOURED_STEPS = 9


def budget(run: dict) -> Table:
    rows = [
        [key, str(used), "the same" if used == paper else str(paper)]
        for key, used, paper in run["budget"]
    ]
    return Table(["Setting", "This run", "The full study"], rows)


def time_by_step(tasks: pd.DataFrame) -> Table:
    done = _done(tasks)
    steps = sorted(done.groupby("step"), key=lambda item: -item[1].seconds.sum())
    rows = [
        [
            str(step),
            str(len(part)),
            duration(part.seconds.sum()),
            ", ".join(sorted(set(part.device))),
        ]
        for step, part in steps
    ]
    return Table(["Step", "Tasks", "Worker time", "Device"], rows)


def _done(tasks: pd.DataFrame) -> pd.DataFrame:
    return tasks[tasks.state == "done"].drop_duplicates("key")


def time_by_model(data: DatasetResults, tasks: pd.DataFrame) -> Table | None:
    """A fit's time includes its features and all else that it needs, shared with others or not."""
    if not (times := data.measures("time")):
        return None
    seconds, needs = (
        dict(zip(tasks.name, tasks[column], strict=True)) for column in ("seconds", "needs")
    )
    rows = []
    for model, measured in times.items():
        timed = next(
            n for p in data.protocols if (n := f"{data.name}/protocols/{p}/{model}/time") in needs
        )
        waiting, found = needs[timed].splitlines(), set()
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += needs[name].splitlines()
        total = duration(sum(seconds[name] for name in found))
        rows.append([data.title(model), total, f"{1000 * measured['seconds_per_image']:.1f} ms"])
    return Table(["Model", "To train, on one worker", "To classify an image"], rows)


def timeline(tasks: pd.DataFrame) -> Figure | None:
    if (done := _done(tasks)).empty:
        return None
    started = pd.to_datetime(done.started, format="ISO8601")
    done = done.assign(start=(started - started.min()).dt.total_seconds()).sort_values("start")
    pause = (done.start - (done.start + done.seconds).cummax().shift()).fillna(0)
    done["start"] -= pause.where(pause > LONGEST_PAUSE, 0).cumsum()
    steps = done.groupby("step").seconds.sum().nlargest(COLOURED_STEPS).index.tolist()
    colours = {step: f"C{i + (i >= 7)}" for i, step in enumerate(steps)}  # C7 is grey
    workers = sorted(set(done.worker))
    figure, (panel,) = panels(1, min(9, 1.3 + 0.25 * len(workers)))
    for row, worker in enumerate(workers):
        own = done[done.worker == worker]
        spans = list(zip(own.start / 60, own.seconds / 60, strict=True))
        panel.broken_barh(
            spans,
            (row - 0.4, 0.8),
            facecolors=[colours.get(s, MUTED) for s in own.step],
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
