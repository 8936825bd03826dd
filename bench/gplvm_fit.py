"""Our GP-LVM fit against GPy's on the carrot images: with one thread, and on any GPU.

    python bench/gplvm_fit.py DATA [--case 17x50] [--without-gpy] [--out FILE.csv]

A fit counts when GPy, evaluating our parameters, finds a bound at most 0.1% below its own. That
must hold for the worst of our five seeds; our time is their median. GPy runs once, and takes long.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import plantbench as pb
from plantbench.data.preprocess import default_size, model_pixels
from plantbench.models.gplvm.algorithm.gpy import default_model
from plantbench.plumbing.devices import gpu_available

# Dimensions, points, GPy's iterations (enough to converge; its default), and the least ratio.
CASES = {"17x50": (17, 50, 10_000, 10), "150x150": (150, 150, 1000, 40)}
SEEDS = 5


def fits(Y: np.ndarray, case: str, with_gpy: bool) -> Iterator[tuple[str, float, float]]:
    """Each one's implementation, seconds, and bound as GPy evaluates it."""
    q, m, iterations, _ = CASES[case]
    for device in ["cpu", *["gpu"] * gpu_available()]:
        pb.BayesianGPLVM(q, m, max_iter=1, device=device).fit(Y)  # loads and compiles
        for seed in range(SEEDS):
            start = time.perf_counter()
            model = pb.BayesianGPLVM(q, m, device=device, random_state=seed).fit(Y)
            yield device, time.perf_counter() - start, model.to_gpy().log_likelihood().item()
    if with_gpy:
        start = time.perf_counter()
        (model := default_model(Y, q, m, 0)).optimize(max_iters=iterations)
        yield "gpy", time.perf_counter() - start, model.log_likelihood().item()


def compare(Y: np.ndarray, case: str, with_gpy: bool) -> pd.DataFrame:
    rows = pd.DataFrame(fits(Y, case, with_gpy), columns=["fitted_by", "seconds", "bound"])
    table = rows.groupby("fitted_by").agg({"seconds": "median", "bound": "min"})
    if with_gpy:
        theirs = table.loc["gpy"]
        table["ratio"] = theirs.seconds / table.seconds
        as_high = table.bound >= theirs.bound - 1e-3 * abs(theirs.bound)
        table["met"] = (as_high & (table.ratio >= CASES[case][-1])).drop("gpy")
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--case", choices=CASES, action="append")
    parser.add_argument("--without-gpy", action="store_true")
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    images = list(pb.load_dataset(args.data).images)
    size = default_size(np.array([image.shape[1] for image in images]))
    Y = scale([model_pixels(image, size, "excess_green").ravel() for image in images])
    with threadpool_limits(1):
        tables = {case: compare(Y, case, not args.without_gpy) for case in args.case or CASES}
    table = pd.concat(tables, names=["case"]).round(2)
    print(table.to_string())
    if args.out:
        table.to_csv(args.out)
    sys.exit(0 if args.without_gpy or table.met.all() else 1)
