"""How the work spreads over workers: measured on the demo, and predicted for the full sweep.

    python bench/scaling.py demo [--out FILE.csv]
    python bench/scaling.py sweep CARROT RUN... [--epoch SECONDS] [--out FILE.csv]

`demo` runs on one and two workers, and is also replayed from its tasks' times, as a check.

For `sweep`, the RUNs are finished factors studies of the carrot images. Each step's rough cost is
scaled to what its median task took in the last of them that has it, and the full sweep's graph is
replayed with those times. The first 329 carrot boxes stand in for beet. `--epoch` gives the
autoencoder's pace from `plantbench bench autoencoder.gpu`, so that no run need wait for it.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import xarray as xr

import plantbench as pb
from plantbench.data.dataset import Dataset
from plantbench.engine.replay import critical_path, replay
from plantbench.engine.task import Task, with_dependencies
from plantbench.models.cae.model import AutoencoderSettings
from plantbench.studies.job import load_job, stored_job
from plantbench.studies.plan import Plan

SWEEP = Path(__file__).parent.parent / "jobs/full_sweep.toml"
GPUS, CPU_WORKERS, BEET_BOXES = (4, 8, 16, 32, 64), 8, 329


def measured_times(run: Path, data: Dataset) -> dict[Task, float]:
    """Tasks with one key are computed once, so all but the first take no time."""
    about, table = (
        xr.open_dataset(run / "results.zarr", group=name, engine="zarr") for name in ("/", "_tasks")
    )
    repeated = pd.Index(table.key.values.tolist()).duplicated()
    seconds = dict(
        zip(table["name"].values.tolist(), table.seconds.values * ~repeated, strict=True)
    )
    plan = Plan(stored_job(about.attrs, run), dict.fromkeys(about.datasets, data))
    tasks = with_dependencies(plan.tasks)
    return {task: seconds[task.name] for task in tasks if task.name in seconds}


def demo() -> Iterator[tuple[str, int, float]]:
    for workers in (1, 2):
        with tempfile.TemporaryDirectory() as scratch:
            start = time.perf_counter()
            out = pb.run("demo", out=scratch, workers=workers).out
            yield "measured, with start-up and report", workers, time.perf_counter() - start
            seconds = measured_times(out, pb.load_dataset(out / "synthetic-field"))
        yield "its tasks, replayed", workers, replay(list(seconds), seconds, {"cpu": workers})


def sweep(
    carrot: Dataset, runs: list[Path], epoch: float | None
) -> Iterator[tuple[str, int, float]]:
    pace = {}
    for run in runs:
        times = measured_times(run, carrot).items()
        ratios = [(task.step.name, took / task.seconds) for task, took in times if took > 0]
        pace |= pd.DataFrame(ratios).groupby(0)[1].median().to_dict()
    datasets = {"carrot": carrot, "beet": carrot.subset(range(BEET_BOXES))}
    job = load_job(str(SWEEP), False, {})
    tasks = with_dependencies(Plan(job, datasets).tasks)
    if epoch:
        of_carrot = max(task.seconds for task in tasks if task.step.name == "autoencoder")
        pace["autoencoder"] = epoch * job.settings.table(AutoencoderSettings).epochs / of_carrot
    seconds = {task: task.seconds * pace.get(task.step.name, 1) for task in tasks}
    by_step = pd.Series(seconds.values(), [task.step.name for task in tasks]).groupby(level=0)
    for name, times in by_step:
        yield f"all of {name}, {'scaled' if name in pace else 'guessed'}", 1, times.sum()
    for task in critical_path(tasks, seconds):
        yield f"on the critical path: {task.name}", 1, seconds[task]
    for count in GPUS:
        yield "predicted", count, replay(tasks, seconds, {"gpu": count, "cpu": CPU_WORKERS})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["demo", "sweep"])
    parser.add_argument("carrot", nargs="?")
    parser.add_argument("runs", nargs="*", type=Path)
    parser.add_argument("--epoch", type=float)
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    if args.job == "sweep" and not args.runs:
        parser.error("sweep needs the carrot images and at least one run")
    if args.job == "demo":
        rows = demo()
    else:
        rows = sweep(pb.load_dataset(args.carrot), args.runs, args.epoch)
    table = pd.DataFrame(rows, columns=["what", "workers", "seconds"]).round(1)
    print(table.to_string(index=False))
    if args.out:
        table.to_csv(args.out, index=False)
