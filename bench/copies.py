"""How well copies and second shots are found, and how the time grows.

    python bench/copies.py DATA [--seeds N] [--out FILE.csv]
    python bench/copies.py --growth 2000 20000 200000 [--out FILE.csv]

DATA holds coffee, imageclef2011, tomato and weeds. Recall and precision count pairs of images.
Times are of one core.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from copied import before_a_rig, changed, copied
from PIL import Image
from scenarios import plain, write
from sklearn.metrics.cluster import pair_confusion_matrix
from threadpoolctl import threadpool_limits

import plantbench as pb
from plantbench.data.copies.search import Described, described, first_alike, first_copies

SETS = {
    **{f"{crop}, 3 copies": copied(plain(crop, 100)) for crop in ("tomato", "coffee", "weeds")},
    "scans, 3 copies": copied(plain("imageclef2011", 100)),
    "tomato, 12 copies": copied(plain("tomato", 25), 12),
    "a fixed rig": before_a_rig(100),
    "a fixed rig, small plants": before_a_rig(40),
    "a green pot, by hand": before_a_rig(100, "green", shake=5),
    "a rig, 3 copies": copied(before_a_rig(100)),
}


def counted(name: str, truth: np.ndarray, found: np.ndarray, seconds: float) -> dict:
    (_, false), (missed, right) = pair_confusion_matrix(truth, found) // 2
    pairs = {"right": right, "missed": missed, "false": false}
    return {"set": name, "images": len(truth), **pairs, "seconds": seconds}


def searched(name: str, folder: Path, truth: np.ndarray | None = None) -> dict:
    data, start = pb.load_dataset(folder), time.process_time()
    found = first_copies(data).likely
    return counted(
        name, data.groups if truth is None else truth, found, time.process_time() - start
    )


def on_real_images(data: Path, seeds: int) -> Iterator[dict]:
    for name, make in SETS.items():
        for seed in range(seeds):
            leaves = list(make(data, np.random.default_rng(seed)))
            with tempfile.TemporaryDirectory() as scratch:
                folder = write(iter(leaves), Path(scratch, "leaves"))
                yield searched(name, folder, np.array([leaf.source for leaf in leaves]))
    yield searched("tomato, second shots", data / "tomato")


def _texture(seed: int) -> Image.Image:
    rng = np.random.default_rng(seed)
    layers = [cv2.resize(rng.normal(0, 25, (n, n, 3)), (96, 96)) for n in (4, 12, 32)]
    return Image.fromarray((sum(layers) + rng.uniform(80, 170, 3)).clip(0, 255).astype("uint8"))


def on_textures(count: int) -> dict:
    """Generated images of 96 pixels, a tenth of them changed copies."""
    rng = np.random.default_rng(0)
    truth = np.r_[np.arange(count - count // 10), np.arange(count // 10)]

    def images() -> Iterator[Described]:
        for row, source in enumerate(truth):
            image = _texture(source)
            yield described(np.asarray(image if row == source else changed(image, rng)))

    start = time.process_time()
    found = first_alike(images()).likely
    return counted(f"{count} textures", truth, found, time.process_time() - start)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--growth", type=int, nargs="+", default=[])
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    threadpool_limits(1)
    rows = [
        *map(on_textures, args.growth),
        *(on_real_images(args.data, args.seeds) if args.data else ()),
    ]
    table = pd.DataFrame(rows).groupby("set", sort=False).sum()
    table["recall"] = table.right / (table.right + table.missed)
    table["precision"] = table.right / (table.right + table["false"])
    table["ms_each"] = (1000 * table.pop("seconds") / table.images).round(1)
    print(table.round(3).to_string())
    if args.out:
        table.round(3).to_csv(args.out)
