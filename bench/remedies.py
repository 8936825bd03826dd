"""What the remedy does for `probe`, where the truth is known.

    python bench/remedies.py DATA [--out FILE.csv]

DATA holds coffee. A cue is planted in 95% of one class's training images and 5% of the other's.
Other leaves are then tested with the cue and without it, which makes four groups. For the cost
where there is no shortcut, leaves of all five classes are put on like sheets.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scenarios import Leaf, sheet, write

import plantbench as pb
from plantbench.data import artefacts
from plantbench.data.dataset import Dataset
from plantbench.data.masks import plant_in

CLASSES, TRAINED, TESTED = ("miner", "phoma"), 200, 140  # images of each
CUES = ("tag", "tint", *artefacts.CUES)
SETTINGS = {
    "models": ["probe"],
    "remedy": ["probe"],
    "probe.size": 126,
    "images.pad": False,
    "cv.folds": 3,
    "check_data": False,
    "duplicates": "exact",
    "label_curve.counts": [],
}


def planted(data: Dataset, rows: np.ndarray, cue: str, has_cue: np.ndarray, folder: Path) -> Path:
    def leaf(row: int, is_marked: bool) -> Leaf:
        image = data.images[row]
        if is_marked and cue in artefacts.CUES:
            image = artefacts.with_cue(image, cue, row)
        elif is_marked:
            where = artefacts.region(cue, plant_in(image, data.masks[row]), row)
            image = artefacts.painted(image, cue, where)
        return Leaf(Image.fromarray(image), data.labels[row], data.groups[row])

    return write(map(leaf, rows, np.broadcast_to(has_cue, len(rows))), folder)


def predictions(images: Path, tests: list[Path]) -> pd.DataFrame:
    out = pb.run("species", images, f"{images}-out", True, SETTINGS, test=tests).out
    rows = pd.read_csv(out / "predictions.csv")
    return rows.assign(right=rows.label == rows.predicted)


def worst_group(rows: pd.DataFrame, model: str, cues: list[str]) -> float:
    rows = rows[(rows.model == model) & rows.protocol.isin([f"test_{cue}" for cue in cues])]
    return rows.groupby(["protocol", "label"]).right.mean().min()


def with_cues(data: Dataset, scratch: Path) -> list[list]:
    rng = np.random.default_rng(0)
    members = [rng.permutation(np.flatnonzero(data.labels == name)) for name in CLASSES]
    train, test = (
        np.ravel([x[part] for x in members]) for part in (slice(TRAINED), slice(-TESTED, None))
    )
    has_cue = np.ravel([np.arange(TRAINED) < share * TRAINED for share in (0.95, 0.05)])
    tests = {cue: planted(data, test, cue, cue != "none", scratch / cue) for cue in ("none", *CUES)}
    clean = predictions(planted(data, train, "none", False, scratch / "clean"), [*tests.values()])
    table = []
    for cue in CUES:
        images, groups = planted(data, train, cue, has_cue, scratch / f"with-{cue}"), ["none", cue]
        rows = predictions(images, [tests[each] for each in groups])
        scores = [worst_group(rows, model, groups) for model in ("probe", "probe_remedied")]
        unmarked = [worst_group(clean, "probe", each) for each in (groups, ["none"])]
        table.append([cue, *scores, *unmarked])
    return table


def with_no_shortcut(data: Dataset, scratch: Path) -> list:
    """The balanced accuracy, in place of the worst group's."""
    rng, leaves = np.random.default_rng(0), []
    for i in (i for i, each in enumerate(data.samples) if each.mask):
        image, mask = Image.fromarray(data.images[i]), Image.fromarray(data.masks[i] > 0)
        placed = Image.composite(image, sheet(image.size, np.full(3, 220), rng), mask)
        leaves.append(Leaf(placed, data.labels[i], data.groups[i]))
    rows = predictions(write(iter(leaves), scratch / "sheets"), [])
    scores = rows.groupby(["model", "label"]).right.mean().groupby("model").mean()
    return ["no shortcut", scores["probe"], scores["probe_remedied"], np.nan, np.nan]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    coffee = pb.load_dataset(args.data / "coffee")
    with tempfile.TemporaryDirectory() as scratch:
        found = [*with_cues(coffee, Path(scratch)), with_no_shortcut(coffee, Path(scratch))]
    columns = ["cue", "probe", "remedied", "trained_without_it", "trained_and_tested_without_it"]
    table = pd.DataFrame(found, columns=columns).round(3)
    print(table.to_string(index=False))
    if args.out:
        table.to_csv(args.out, index=False)
