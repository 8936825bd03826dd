"""The audit's verdicts on data whose truth is known.

    python bench/verdicts.py DATA [--seeds N] [--only NAME]... [--out FILE.csv]

DATA holds coffee and tomato. Each seed of each scenario is a real `audit --quick` of `probe`,
without its galleries.
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scenarios import SCENARIOS, write

import plantbench as pb

SETTINGS = {"models": ["probe"], "audit.ranked": 1, "planted.artefacts": []}


def audited(data: Path, name: str, seed: int) -> pd.DataFrame:
    make, right = SCENARIOS[name]
    with tempfile.TemporaryDirectory() as scratch:
        images = write(make(data, np.random.default_rng(seed)), Path(scratch, "leaves"))
        settings = SETTINGS | {"seed": seed}
        run = pb.run("audit", images, Path(scratch, "out"), True, settings, workers=1)
        found = pd.read_csv(run.out / "verdicts.csv")
    found = found[found.check.isin(list(right))].assign(scenario=name, seed=seed)
    return found.assign(right=[" or ".join(sorted(right[check])) for check in found.check])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", action="append", choices=SCENARIOS)
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    trials = list(product([args.data], args.only or SCENARIOS, range(args.seeds)))
    with ProcessPoolExecutor(2) as pool:
        rows = pd.concat(pool.map(audited, *zip(*trials, strict=True)))
    counts = rows.groupby(["scenario", "check", "right"]).verdict.value_counts()
    table = counts.unstack(fill_value=0).reindex(columns=["yes", "no", "unknown"], fill_value=0)
    print(table.to_string())
    for row in rows.itertuples():
        if row.verdict not in row.right.split():
            print(f"Missed: {row.scenario}, seed {row.seed}. {row.summary}")
    if args.out:
        table.to_csv(args.out)
