"""Time and memory as the data grow, on generated 64 px images.

    python bench/growth.py [--out FILE.csv] [COUNT]...

Memory is the peak of the largest process, which is what a worker needs. `stress` stores the images
at 256 px and trains a tiny network for one epoch, so that it measures the streaming. The runs
leave out the checks of the data and the search for copies, which grow in step.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from plantbench.commands import init
from plantbench.data.synthetic import write_field

FACTORS = 'models=["gplvm"] images.size=32 cv.folds=2 gplvm.inducing=[30] gplvm.dimensions=[10]'
STRESS = (
    'models=["tiny"] model.tiny.factory=mylab:classifier training.epochs=1 '
    'explain.images=2 explain.methods=["gradient"]'
)


def options(settings: str) -> list[str]:
    return [f"--set={each}" for each in ["check_data=false", "duplicates=exact", *settings.split()]]


def measured(arguments: list, folder: Path) -> dict:
    start = time.perf_counter()
    command = [sys.executable, "-m", "plantbench", *map(str, arguments)]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return {"seconds": round(time.perf_counter() - start, 1), "peak_mb": usage.ru_maxrss // 1024}


def rows(count: int) -> list[dict]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        data = write_field(folder / "field", plots=count // 10, plants_per_plot=10)
        init.write(folder, data)
        commands = {
            "inspect": ["inspect", data],
            "factors": ["run", "factors", "--quick", *options(FACTORS)],
            "stress": ["run", "stress", *options(STRESS)],
        }
        return [
            {
                "work": name,
                "images": count,
                **measured(each + ["--data", data] * (name != "inspect"), folder),
            }
            for name, each in commands.items()
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[700, 7000, 20_000])
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    table = pd.DataFrame([row for count in args.counts for row in rows(count)])
    print(table.to_string(index=False))
    if args.out:
        table.to_csv(args.out, index=False)
