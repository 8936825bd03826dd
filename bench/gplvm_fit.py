"""Our GP-LVM fit against GPy's, on the carrot images.

    python bench/gplvm_fit.py DATA [--case 17x50] [--out FILE.csv]

A fit counts when GPy, evaluating our parameters, finds a bound at most 0.1% below its own. That
must hold for the worst of our five seeds; our time is their median.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.preprocessing import scale
from timing import finish, timed

import plantbench as pb
from plantbench.data.preprocess import default_size, model_pixels
from plantbench.models.gplvm.gpy import default_model

# dimensions, points, GPy's iterations (enough to converge; its default), floor, goal
CASES = {"17x50": (17, 50, 10_000, 10, 30), "150x150": (150, 150, 1000, 40, 100)}


def compare(Y: np.ndarray, case: str) -> dict:
    q, m, iterations, floor, goal = CASES[case]

    def theirs(seed: int) -> float:
        model = default_model(Y, q, m, seed)
        model.optimize(max_iters=iterations)
        return model.log_likelihood().item()

    ours, models = timed(lambda seed: pb.BayesianGPLVM(q, m, random_state=seed).fit(Y), 5)
    baseline, (their_bound,) = timed(theirs, 1)
    our_bound = min(model.to_gpy().log_likelihood().item() for model in models)
    return {
        "case": f"gplvm {case}",
        "baseline_seconds": round(baseline, 1),
        "seconds": round(ours, 2),
        "ratio": round(baseline / ours, 1),
        "floor": floor,
        "goal": goal,
        "baseline_bound": round(their_bound),
        "worst_bound": round(our_bound),
        "same_answer": our_bound >= their_bound - 1e-3 * abs(their_bound),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--case", choices=CASES, action="append")
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    images = list(pb.load_dataset(args.data).images)
    size = default_size(np.array([image.shape[1] for image in images]))
    Y = scale([model_pixels(image, size, "excess_green").ravel() for image in images])
    finish([compare(Y, case) for case in args.case or CASES], args.out)
