"""What Wöber et al. report, and how to recognise their data sets."""

from typing import NamedTuple

from plantbench.data.dataset import Dataset
from plantbench.data.fetch import git_hash
from plantbench.data.layouts.listings import AUTHORS_CLASSES


class Published(NamedTuple):
    crop: str
    relevance_cut: int  # the GP-LVM's dimensions that they kept
    models: dict[str, dict[str, float | list[int]]]  # mutual information is read off their plot


# By the git hash of the authors' annotation.csv.
PUBLISHED = {
    "d6bc4dd21aa2bc3e399674dd47f85e46959de4d5": Published(
        "carrot",
        43,
        {
            "gplvm": {
                "accuracy": 0.9208,
                "mutual_information": 0.44,
                "features": 14,
                "which": [0, 2, 4, 5, 7, 10, 11, 12, 13, 14, 16, 18, 19, 22],
            },
            "cae": {"accuracy": 0.9238, "mutual_information": 0.46, "features": 13},
            "vgg16": {"accuracy": 0.9824, "mutual_information": 0.80},
        },
    ),
    "abb0eea80ff5e3fc688a74147900dad5a1c9351c": Published(
        "beet",
        25,
        {
            "gplvm": {"accuracy": 0.9431, "features": 11},
            "cae": {"accuracy": 0.9328, "features": 7},
            "vgg16": {"accuracy": 0.9610},
        },
    ),
}


def recognise(data: Dataset) -> Published | None:
    """By its boxes and their classes, however the table was saved and wherever it lies."""
    number = {name: digit for digit, name in AUTHORS_CLASSES.items()}
    rows = [[s.file, number.get(s.label), *(s.box or ())] for s in data.samples]
    for newline in ("\n", "\r\n"):
        table = newline.join(";".join(map(str, row)) for row in rows)
        for ending in (newline, ""):
            if found := PUBLISHED.get(git_hash((table + ending).encode())):
                return found
    return None
