import os
from pathlib import Path

import pytest

from plantbench.plumbing.child import KERAS

# Before NumPy and TensorFlow load: tests run side by side, and compute as workers do.
os.environ.update(OMP_NUM_THREADS="1", TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1")
os.environ.update(KERAS)

from support import need

from plantbench.data.synthetic import write_field, write_leaves
from plantbench.errors import InputError
from plantbench.r import bridge


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true", help="record each step's numbers anew")


@pytest.fixture(scope="session")
def field(tmp_path_factory):
    """48 generated images in 8 groups. Copy it before changing it."""
    return write_field(tmp_path_factory.mktemp("data") / "field", plots=8, plants_per_plot=6)


@pytest.fixture(scope="session")
def leaves(tmp_path_factory):
    """72 generated leaves of three classes, with lesions."""
    return write_leaves(tmp_path_factory.mktemp("data") / "leaves")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("PLANTBENCH_TEST_DATA")
    need(folder, "PLANTBENCH_TEST_DATA doesn't name the real images")
    return Path(folder)


@pytest.fixture(scope="session")
def live_r():
    try:
        bridge.versions()
    except InputError as error:
        need(False, str(error))


@pytest.fixture
def undrawn(monkeypatch):
    """For tests of verdicts and scores. Figures are still built, but saving them takes seconds."""
    monkeypatch.setattr("plantbench.report.page.Files.figure", lambda *_: "")
