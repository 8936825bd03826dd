"""The permutation test against a loop of NumPy's shuffle and OpenCV's blur, on generated maps.

python bench/permutation.py [--out FILE.csv]
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from timing import finish, timed

import plantbench as pb
from plantbench.devices import gpu_available

N = 10_000
# maps, side, device, floor, goal
CASES = [(1, 64, "cpu", 6, 15), (32, 64, "cpu", 25, 60), (4, 224, "cpu", 6, 15)]
GPU_CASES = [(32, 64, "gpu", 500, 3000)]


def plain_loop(saliency: np.ndarray) -> np.ndarray:
    rng, shuffled = np.random.default_rng(0), saliency.copy()
    observed, reached = cv2.GaussianBlur(saliency, (5, 5), 0), np.ones(saliency.shape, np.int32)
    for _ in range(N):
        rng.shuffle(shuffled.reshape(-1))
        reached += cv2.GaussianBlur(shuffled, (5, 5), 0) >= observed
    return reached / (N + 1)


def compare(count: int, side: int, device: str, floor: int, goal: int) -> dict:
    maps = np.random.default_rng(side).exponential(size=(count, side, side)).astype(np.float32)
    pb.saliency_test(maps, 20, device=device)  # compiles
    ours, (test, *_) = timed(lambda seed: pb.saliency_test(maps, N, seed + 1, device), 7)
    baseline, (p, *_) = timed(lambda _: plain_loop(maps[0]), 3)
    return {
        "case": f"{count} of {side}x{side} on the {device}",
        "baseline_ms_per_map": round(1000 * baseline),
        "ms_per_map": round(1000 * ours / count, 2),
        "ratio": round(baseline * count / ours, 1),
        "floor": floor,
        "goal": goal,
        # Six standard errors of the difference between two estimates of p = ½.
        "same_answer": np.abs(test.p[0] - p).max() < 6 * np.sqrt(0.5 / N),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    finish([compare(*case) for case in CASES + GPU_CASES * gpu_available()], args.out)
