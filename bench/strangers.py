"""How often `predict` calls an image unknown: of the crop that it learned, and of others.

    python bench/strangers.py DATA [--out FILE.csv]

DATA holds wheat and the crops below. Each is learned from two thirds of its groups, by the quickest
model, since the flag doesn't depend on the model.
"""

import argparse
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageDraw
from scenarios import Leaf, Rng, write
from sklearn.datasets import load_sample_image

import plantbench as pb

CROPS = ("tomato", "coffee", "maize-lab", "weeds", "imageclef2011")
LEARNED, TRIED = 400, 200  # images
SETTINGS = {
    "models": ["pca"],
    "check_data": False,
    "duplicates": "exact",
    "cv.folds": 2,
    "saliency.permutations": 10,
}


def non_plants(rng: Rng) -> Iterator[Leaf]:
    """Blank frames, noise, text, and parts of a portrait and of a building."""
    portrait = np.array(Image.open(get_sample_data("grace_hopper.jpg")))
    building = load_sample_image("china.jpg")[50:, :320]
    for _ in range(10):
        page = Image.new("RGB", (256, 256), tuple(rng.integers(256, size=3).tolist()))
        yield Leaf(page.copy(), "blank")
        for y in range(0, 256, 14):
            ImageDraw.Draw(page).text((4, y), " ".join(map(str, rng.integers(9999, size=9))))
        yield Leaf(page, "text")
        yield Leaf(Image.fromarray(rng.integers(256, size=(256, 256, 3), dtype=np.uint8)), "noise")
        for photograph in (portrait, building):
            y, x = rng.integers(np.array(photograph.shape[:2]) - 256)
            yield Leaf(Image.fromarray(photograph[y : y + 256, x : x + 256]), "photograph")


def two_sides(folder: Path, rng: Rng) -> tuple[list[Leaf], list[Leaf]]:
    """They share no group."""
    data = pb.load_dataset(folder)
    names, order = np.unique(data.groups), rng.permutation(len(data))
    is_held = np.isin(data.groups, rng.choice(names, len(names) // 3, replace=False))[order]

    groups = data.groups if data.has_groups else [None] * len(data)

    def leaves(rows: np.ndarray) -> list[Leaf]:
        return [Leaf(Image.fromarray(data.images[i]), data.labels[i], groups[i]) for i in rows]

    return leaves(order[~is_held][:LEARNED]), leaves(order[is_held][:TRIED])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path)
    args, rng, shares = parser.parse_args(), np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        write(non_plants(rng), home / "new" / "non-plants")
        write(chain(*two_sides(args.data / "wheat", rng)), home / "new" / "wheat")
        for crop in CROPS:
            known, held = two_sides(args.data / crop, rng)
            write(iter(known), home / crop)
            write(iter(held), home / "new" / crop)
        for crop in CROPS:
            run = pb.run("factors", home / crop, home / f"{crop}-run", True, SETTINGS)
            table = pb.predict(run.out, home / "new", maps=False)
            shares[crop] = table.unknown.groupby([Path(f).parent.name for f in table.file]).mean()
    table = pd.DataFrame(shares).T[[*CROPS, "wheat", "non-plants"]].rename_axis("learned").round(3)
    print(table.to_string())
    if args.out:
        table.to_csv(args.out)
