"""Whether a data set can be split as a job asks."""

import numpy as np

from plantbench.core.graph import fold_count
from plantbench.core.settings import JobSettings
from plantbench.data.dataset import Dataset
from plantbench.data.splits import held_out
from plantbench.engine.digest import seed_for
from plantbench.errors import InputError


def lone_classes(data: Dataset) -> list[str]:
    """Classes that lie in one group, and so are never both trained on and tested."""
    classes = np.unique(data.labels).tolist()
    return [name for name in classes if len(set(data.groups[data.labels == name])) == 1]


def refuse_unsuitable(data: Dataset, job: JobSettings) -> None:
    classes, folds = np.unique(data.labels), fold_count(job, data)
    if len(classes) < 2:
        raise InputError(f"{data.root} has one class only, {str(classes[0])!r}. It needs two.")
    grouped = not all(rules.ungrouped_folds for rules in job.chosen_protocols.values())
    if folds == 1 and data.has_split:
        train = np.array(data.column("split")) == "train"
        if grouped:
            train &= ~data.leaks()
        if len(set(data.labels[train])) < 2:
            raise InputError(
                f"In {data.root}, fewer than two classes have training images that share no "
                "group or photograph with a test image. Set cv.folds to split it anew."
            )
        return

    units = data.groups if grouped else np.arange(len(data))
    if len(set(units)) < folds:
        raise InputError(
            f"{data.root} has {len(set(units))} {'groups' if grouped else 'images'}, fewer than "
            f"the {folds} folds. Add some, or lower cv.folds."
        )
    lone = lone_classes(data) if grouped else []
    if len(classes) - len(lone) < 2:
        raise InputError(
            f"In {data.root}, all images of the class {lone[0]!r} are in one group, so it "
            "can't be both trained on and tested. It needs at least two groups."
        )
    if folds == 1 and not held_out(data.labels, units, job.cv.test_share or 0, seed_for(0)).any():
        raise InputError(
            f"Each group of {data.root} has over half of a class, so none can be held out."
        )
