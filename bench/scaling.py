"""How the work spreads: the demo measured on one and two workers, and the full sweep predicted.

    python bench/scaling.py CARROT RUN... [--out FILE.csv]

The RUNs are finished factors studies of the carrot images. Each step's rough cost is scaled to what
it took in the last of them that has it, and the full sweep's graph is replayed with those times.
The first 329 carrot boxes stand in for beet. The demo is replayed too, as a check of the method.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import pandas as pd
import xarray as xr

import plantbench as pb
from plantbench.data.dataset import Dataset
from plantbench.engine.replay import critical_path, replay
from plantbench.engine.task import Task, with_dependencies
from plantbench.strict_settings import validated
from plantbench.studies.factors import Factors
from plantbench.studies.job import load_job
from plantbench.studies.settings import JobSettings

SWEEP = Path(__file__).parent.parent / "jobs/full_sweep.toml"
GPUS, CPU_WORKERS, BEET_BOXES = (4, 8, 16, 32, 64), 8, 329


def measured_times(run: Path, data: Dataset) -> dict[Task, float]:
    def group(name: str) -> xr.Dataset:
        return xr.open_dataset(run / "results.zarr", group=name, engine="zarr")

    about, table = group("/").attrs, group("_tasks")
    seconds = dict(zip(table["name"].values.tolist(), table.seconds.values, strict=True))
    study = Factors(
        validated(JobSettings, about["settings"]), dict.fromkeys(about["datasets"], data)
    )
    return {t: seconds[t.name] for t in with_dependencies(study.results()) if t.name in seconds}


def demo_rows() -> list[list]:
    rows = []
    for workers in (1, 2):
        with tempfile.TemporaryDirectory() as scratch:
            start = time.perf_counter()
            out = pb.run("demo", out=scratch, workers=workers).out
            rows.append(["demo", "measured", workers, time.perf_counter() - start])
            seconds = measured_times(out, pb.load_dataset(out / "synthetic-field"))
        rows.append(
            [
                "demo",
                "its tasks, replayed",
                workers,
                replay(list(seconds), seconds, {"cpu": workers}),
            ]
        )
    return rows


def sweep_rows(carrot: Dataset, runs: list[Path]) -> list[list]:
    pace = {}
    for run in runs:
        took, guessed = Counter(), Counter()
        for task, seconds in measured_times(run, carrot).items():
            took[task.step] += seconds
            guessed[task.step] += task.seconds
        pace |= {step: took[step] / guessed[step] for step in took}
    datasets = {"carrot": carrot, "beet": carrot.subset(range(BEET_BOXES))}
    tasks = with_dependencies(Factors(load_job(str(SWEEP), False, {}).settings, datasets).results())
    seconds = {task: task.seconds * pace.get(task.step, 1) for task in tasks}
    path = critical_path(tasks, seconds)
    print(
        f"{len(tasks)} tasks, {sum(seconds.values()) / 3600:.0f} worker hours. The critical path:"
    )
    print(*(f"{seconds[task]:9.0f} s  {task.name}" for task in path), sep="\n")
    print(
        "Steps with no measured time:", {task.step.name for task in tasks if task.step not in pace}
    )
    return [
        [
            "full sweep",
            "predicted",
            count,
            replay(tasks, seconds, {"gpu": count, "cpu": CPU_WORKERS}),
        ]
        for count in GPUS
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("carrot")
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    rows = sweep_rows(pb.load_dataset(args.carrot), args.runs) + demo_rows()
    table = pd.DataFrame(rows, columns=["job", "kind", "workers", "seconds"]).round()
    print(table.to_string(index=False))
    if args.out:
        table.to_csv(args.out, index=False)
