"""How well `pb.find_plant` matches the masks that come with a data set.

    python bench/masks.py DATA... [--out FILE.csv]

An image for which it gives None counts as no overlap.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import plantbench as pb
from plantbench.data.masks import overlap

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--out", type=Path)
    args, rows = parser.parse_args(), []
    for data in map(pb.load_dataset, args.data):
        masked = [i for i, sample in enumerate(data.samples) if sample.mask]
        for way, weights in [("backbone", "imagenet"), ("colour", "random")]:
            found = pb.find_plant([data.images[i] for i in masked], weights)
            pairs = zip(found, masked, strict=True)
            overlaps = [0 if own is None else overlap(own, data.masks[i] > 0) for own, i in pairs]
            undecided = sum(own is None for own in found)
            rows.append([data.name, way, len(masked), undecided, np.mean(overlaps)])
    table = pd.DataFrame(rows, columns=["data", "by", "images", "none", "overlap"]).round(3)
    print(table.to_string(index=False))
    if args.out:
        table.to_csv(args.out, index=False)
