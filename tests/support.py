"""What several test modules share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import plantbench as pb
from plantbench.engine.arguments import read_back, written
from plantbench.engine.ledger import Ledger
from plantbench.engine.store import Store
from plantbench.engine.task import needed_by, parts_of
from plantbench.plumbing.checkpoint import Checkpoint
from plantbench.studies.job import load_job
from plantbench.studies.plan import Plan

ROOT = Path(__file__).parent.parent
# For runs that aren't about the checks of the data. They then download nothing.
QUICK = {"check_data": False, "look_with": "colour", "duplicates": "exact"}
PIXEL_MODELS = QUICK | {
    "models": ["gplvm", "pca", "majority"],
    "cv.repeats": 1,
    "cv.folds": 2,
    "images.size": 32,
    "gplvm.inducing": [6, 10],
    "gplvm.dimensions": [3, 6],
    "pca.components": 8,
    "svm.random_trials": 3,
    "svm.guided_trials": 1,
    "svm.inner_folds": 2,
    "saliency.permutations": 200,
}
ALL_MODELS = PIXEL_MODELS | {
    "models": ["vgg16", "gplvm", "cae", "pca", "majority"],
    "networks.weights": "random",
    "networks.width": 0.0625,
    "networks.size": 32,
    "vgg16.epochs": 2,
    "vgg16.plain_epochs": 0,
    "cae.code_sizes": [3],
    "cae.runs": 1,
    "cae.epochs": 2,
    "cae.decoder_width": 0.02,
}
TINY_NETWORK = {
    "model.tiny.factory": "tiny_models:classifier",
    "model.tiny.size": 32,
    "training": {"epochs": 25, "learning_rate": 0.01, "batch_size": 8, "anneal": True},
}
# Near the baseline, rounding decides where a max pool looks, and a rank correlation magnifies that:
# two instruction sets on one processor differ by 1.7%. The arrays that hold it are still compared.
UNREPEATABLE = ("seconds_per_image", "randomised_correlation.integrated_gradients")


def need(present, reason):
    """Skip without it; but .ci/run installs everything, so there its absence is a failure."""
    if not present:
        (pytest.fail if os.environ.get("PLANTBENCH_TEST_ALL") else pytest.skip)(reason)


def set_options(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


def command(*arguments):
    return [sys.executable, "-m", "plantbench", *map(str, arguments)]


def cli(*arguments, **options):
    return subprocess.run(
        command(*arguments), capture_output=True, text=True, timeout=400, **options
    )


def tasks_of(out):
    return {
        task["name"]: task for task in json.loads((out / "store/status.json").read_text())["tasks"]
    }


def computed(out):
    """The names of the tasks that the last run didn't find in the store."""
    return {name for name, task in tasks_of(out).items() if task["state"] == "done"}


def result(out, name):
    """A task's stored output, by its name below the run's one data set."""
    tasks = {path.partition("/")[2]: task for path, task in tasks_of(out).items()}
    return Store(out / "store").open(tasks[name]["key"])


def metrics_of(out):
    """By (model, metric)."""
    return pd.read_csv(out / "metrics.csv").set_index(["model", "metric"]).value.sort_index()


def models_of(study, dataset, settings):
    """By name, ready to make their tasks."""
    plan = Plan(load_job(study, False, settings), {dataset.name: dataset})
    return plan.experiments[dataset.name].models


def assert_restored_fit_predicts_as_it_did(out, study, data, settings, model, tolerance=1e-4):
    """Written down and read back, as predict and the audit use it."""
    dataset, store = pb.load_dataset(data), Store(out / "store")
    own = models_of(study, dataset, settings)[model]
    promised = own.predictor(own.graph.folds("strict")[0])
    ledger = Ledger(needed_by(parts_of(promised)), store)
    predictor = read_back(json.loads(json.dumps(written(promised, ledger.ref))), store.open)
    scores = result(out, f"protocols/strict/{model}/evaluation")
    test = np.flatnonzero(scores["fold_of"][0] == 0)
    images = [dataset.images[i] for i in test]
    found = predictor.predict(images)
    np.testing.assert_array_equal(found.predicted, scores["predicted"][0, test])
    np.testing.assert_allclose(found.probability, scores["probability"][0, test], atol=tolerance)
    maps = predictor.maps(images[:2], found.predicted[:2])
    assert maps.shape == (2, 128, 128)
    assert maps.min() >= 0


def assert_golden(out, request):
    """If the change is meant, run `pytest --update-golden` on the test."""
    file, now = ROOT / f"tests/studies/golden/{request.path.stem.removeprefix('test_')}.json", {}
    for task in (task for task in tasks_of(out).values() if task["step"] not in now):
        stored = Store(out / "store").open(task["key"])
        arrays = {f: a for f in sorted(stored.dimensions) if (a := stored[f]).dtype.kind != "U"}
        arrays |= {name: np.array(value) for name, value in stored.get("measures", {}).items()}
        arrays = {name: array for name, array in arrays.items() if name not in UNREPEATABLE}
        sizes = {
            name: np.nan_to_num(np.abs(a * 1.0), posinf=0).ravel()
            @ np.linspace(1, 2, a.size)
            / max(1, a.size)
            for name, a in arrays.items()
        }
        now[task["step"]] = {name: float(f"{size:.6g}") for name, size in sizes.items()}
    if request.config.getoption("--update-golden"):
        file.write_text(json.dumps(now, indent=1) + "\n")
    for step, golden in json.loads(file.read_text()).items():
        assert now.pop(step) == pytest.approx(golden, rel=0.01, abs=1e-6), step
    assert not now


def stored_files(out):
    """A result that is written again gets a new inode."""
    return {path.name: path.stat().st_ino for path in out.glob("store/*.zip")}


def wait_for(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.1)
    return value


class Faults:
    """Arms faults/sitecustomize.py, which strikes inside the processes that run tasks."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.env = os.environ | {"PYTHONPATH": str(ROOT / "tests/faults"), "FAULTS": str(folder)}

    def arm(self, fault, task):
        """Once, in the first task whose name holds `task`."""
        (self.folder / fault).write_text(task)

    def held(self):
        """Wait until a task is held, and return the name of its worker."""
        note = self.folder / "held"
        return wait_for(lambda: note.exists() and note.read_text())

    def release(self):
        (self.folder / "held").unlink()


class Interrupted(Exception):
    pass


class Interrupting(Checkpoint):
    """Saves and stops the fit at its `after`-th chance."""

    def __init__(self, after):
        self.after, self.offers, self.state = after, 0, None

    def restore(self):
        return self.state

    def offer(self, state):
        self.offers += 1
        if self.offers == self.after:
            self.state = {name: array.copy() for name, array in state().items()}
            raise Interrupted
