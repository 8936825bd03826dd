"""Each study from an empty folder, as small as it can be while all its GPU steps still run."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from plantbench.bench.case import Case, Implementation, Trial, Work
from plantbench.data.synthetic import write_field, write_leaves

SMALL = {
    "check_data": False,
    "look_with": "colour",
    "duplicates": "exact",
    "cv.folds": 2,
    "cv.repeats": 1,
}
NETWORK = {"training": {"start": "random", "size": 32, "epochs": 2, "batch_size": 8}}
FACTORS = {
    "models": ["vgg16", "gplvm", "cae"],
    "images.size": 32,
    "networks": {"weights": "random", "width": 0.125, "size": 32},
    "vgg16.epochs": 2,
    "cae": {"code_sizes": [3], "runs": 1, "epochs": 2, "decoder_width": 0.125},
    "gplvm": {"inducing": [10], "dimensions": [6]},
    "svm": {"random_trials": 3, "guided_trials": 1, "inner_folds": 2},
    "saliency.permutations": 200,
}
STRESS = NETWORK | {"models": ["vgg16"], "explain": {"images": 4, "randomised": 2, "samples": 4}}
SPECIES = {
    "models": ["oneclass"],
    "oneclass": {"size": 32, "epochs": 2, "siamese_epochs": 2, "softmax": [True]},
}
AUDIT = NETWORK | {"models": ["vgg16"], "planted.artefacts": ["tag"], "planted.rates": [1.0]}


def _study(
    name: str, write: Callable[[Path], Path], settings: dict[str, Any], trial: Trial
) -> Work:
    from plantbench import run

    data = write(trial.scratch / name)

    def work() -> None:
        out = Path(tempfile.mkdtemp(dir=trial.scratch))
        run(name, data, out, settings=SMALL | settings, workers=2)

    return work


def _case(name: str, write: Callable[[Path], Path], settings: dict[str, Any]) -> Case:
    ours = Implementation(partial(_study, name, write, settings), device="gpu", warm_up=False)
    return Case(f"{name}.gpu", f"A small, cold {name} study", "runs", (1,), {"python": ours})


CASES = [
    _case("factors", partial(write_field, plots=8, plants_per_plot=6), FACTORS),
    _case("stress", write_leaves, STRESS),
    _case("species", write_leaves, SPECIES),
    _case("audit", write_leaves, AUDIT),
]
