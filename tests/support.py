"""What several test modules share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from plantbench.checkpoint import Checkpoint

ROOT = Path(__file__).parent.parent
PIXEL_MODELS = {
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
