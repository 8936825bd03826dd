"""Whether a data set can be split, or tested on, as a job asks."""

import numpy as np

from plantbench.core.graph import fold_count
from plantbench.core.settings import JobSettings
from plantbench.data.account import some_of
from plantbench.data.classes import are_alike, plain, too_many
from plantbench.data.columns import column_named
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
    if message := too_many(data.column("label")):
        raise InputError(f"{data.root} can't be classified. {message}")
    if job.balance:
        column_named(data, job.balance)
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


def refuse_unsuitable_test(training: Dataset, test: Dataset) -> None:
    untested = [name for name in training.classes if name not in test.classes]
    for new in (name for name in test.classes if name not in training.classes):
        for known in training.classes:
            if plain(new) == plain(known) or (known in untested and are_alike(new, known)):
                raise InputError(
                    f"{test.root} has the class {new!r}, and {training.root} has {known!r}. If "
                    f"they are one class, spell it one way. If not, leave {new!r} out of the test "
                    "set, since no model could name it."
                )
    if not (known_images := np.isin(test.labels, training.classes)).any():
        raise InputError(
            f"{test.root} has no class that the training images have. It has "
            f"{some_of(test.classes, 6)}, and they have {some_of(training.classes, 6)}."
        )
    if set(np.array(test.file_hashes("file"))[known_images]) <= set(training.file_hashes("file")):
        raise InputError(f"{test.root} has no image to test that isn't in {training.root} too.")
