"""Copies that their names give away, however much was done to their pixels."""

import re
from collections import Counter, defaultdict
from pathlib import PurePath

import numpy as np

from plantbench.data.dataset import Dataset
from plantbench.data.groups import components

ROBOFLOW = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]{16,}")  # the uploaded name, and a code for the copy
USUAL_COPIES, MOST_COPIES, RECURS = 3, 50, 3  # that Roboflow makes; sets of one size


def with_named_copies(data: Dataset, copy_of: np.ndarray) -> np.ndarray:
    """Labels must agree too, since each class's folder may have had a `1.jpg`."""
    rows_of: dict[str, list[int]] = defaultdict(list)
    for row, file in enumerate(data.column("file")):
        rows_of[file].append(row)
    named: dict[tuple, list[int]] = defaultdict(list)
    for file, rows in rows_of.items():
        if match := ROBOFLOW.fullmatch(PurePath(file).stem):
            named[match[1], frozenset(data.labels[rows])].append(rows[0])
    links = list(enumerate(copy_of))
    # Every image gets equally many copies. More of one name are other uploads, like `image.jpg`.
    sizes = Counter(len(rows) for rows in named.values() if len(rows) <= MOST_COPIES)
    most = max([USUAL_COPIES, *(size for size, count in sizes.items() if count >= RECURS)])
    for rows in named.values():
        if len(rows) <= most:
            links += [(rows[0], row) for row in rows]
    return components(len(data), *np.transpose(links))


def kept_together(data: Dataset, sure: np.ndarray, likely: np.ndarray) -> np.ndarray:
    """One wrong link could join two whole sites, so given groups yield only to the sure."""
    return with_named_copies(data, sure if data.has_groups else likely)
