"""A model that is just a function, and the conventions of all that were trained elsewhere."""

import os
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_softmax, softmax
from support import QUICK, cli, set_options

import plantbench as pb
from plantbench.backends import conventions, processes
from plantbench.backends.black_box import BlackBox
from plantbench.backends.conventions import Preprocessing
from plantbench.data.dataset import SYNTHETIC_MARK
from plantbench.data.preprocess import centre_cropped, framed
from plantbench.studies.job import load_job

NEAREST = """
import numpy as np
from pathlib import Path

CENTRES = np.load(Path(__file__).with_name("centres.npy"))

def predict(images):
    extremes = np.c_[images.min(axis=(1, 2)), images.max(axis=(1, 2))]
    return -np.square(extremes[:, None] - CENTRES).sum(axis=-1)

def backwards(images):
    return predict(images)[:, [1, 2, 0]]

def guess(images):
    return np.sin(1e4 * images.mean(axis=(1, 2), dtype=float))
"""


@pytest.fixture
def lab(leaves, tmp_path):
    """Its functions take pixels from 0 to 255."""
    data = pb.load_dataset(leaves)
    images = np.array([framed(each, (32, 32)) for each in data.images])
    extremes = pd.DataFrame(np.c_[images.min(axis=(1, 2)), images.max(axis=(1, 2))])
    np.save(tmp_path / "centres.npy", extremes.groupby(data.labels).mean())
    (tmp_path / "lab.py").write_text(NEAREST)
    return tmp_path


def test_a_wrong_setup_is_named_and_no_other_and_tensorflow_is_never_loaded(lab, leaves):
    tables = {
        "right": {"predict": "lab:predict", "white": 255},
        "dark": {"predict": "lab:predict"},
        "turned": {"predict": "lab:backwards", "white": 255},
        "useless": {"predict": "lab:guess"},
    }
    settings = QUICK | {"models": list(tables), "cv.folds": 2}
    for name, table in tables.items():
        settings |= {f"model.{name}.{key}": value for key, value in (table | {"size": 32}).items()}
    (blocked := lab / "blocked").mkdir()
    (blocked / "tensorflow.py").write_text("raise SystemExit('TensorFlow was loaded')")
    options = {"cwd": lab, "env": os.environ | {"PYTHONPATH": str(blocked)}}
    done = cli("run", "stress", "--data", leaves, "--out", "out", *set_options(settings), **options)
    assert done.returncode == 0, done.stderr
    verdicts = pd.read_csv(lab / "out/verdicts.csv").query("check == 'wrong_preprocessing'")
    said = verdicts.set_index("model").summary
    assert set(said.index) == {"dark", "turned"}
    assert "white = 255" in said["dark"] and "classes" not in said["dark"]
    assert 'With classes = ["kind 01", "kind 02", "kind 00"] in' in said["turned"]
    page = (lab / "out/report.html").read_text()
    assert "right gives no gradients" in page
    assert "may have seen" in page and "never seen" not in page and "turned is no use" not in page
    labelled = cli("predict", "out", leaves / "images/02-5.png", "--model", "dark", **options)
    assert "set up wrongly" in labelled.stdout + labelled.stderr


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def f(x):\n    return 1 / 0", r"ZeroDivisionError.*mine\.py, line 2"),
        ("import os\nf = lambda x: os.abort()", "died with SIGABRT"),
        ("f = lambda x: x", "Is it a classifier"),
        ("f = lambda x: x[:, 0, 0, :2] - 1", "scores 2 classes, but there are 3"),
        ("import numpy\nf = lambda x: numpy.random.rand(len(x), 3)", "training mode"),
    ],
)
def test_a_broken_function_is_refused_before_any_work(leaves, tmp_path, code, message):
    (tmp_path / "mine.py").write_text(code)
    settings = {"models": ["mine"], "model.mine": {"predict": "mine:f", "folder": str(tmp_path)}}
    with pytest.raises(pb.InputError, match=message):
        pb.run("stress", leaves, tmp_path / "out", settings=QUICK | settings)
    assert not (tmp_path / "out").exists()


def test_a_checkpoint_gets_the_lines_that_export_it():
    with pytest.raises(pb.InputError, match=r"torch\.export\.save"):
        load_job("audit", True, {"model.mine.file": "best.pt"})


def test_a_missing_extra_stops_the_run_with_its_command(leaves, tmp_path, monkeypatch):
    processes.close_all()
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(pb.InputError, match="make torch"):
        pb.run("audit", leaves, tmp_path / "out", settings={"model.mine.timm": "resnet26"})
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("scale", [0.01, 1, 10])
@pytest.mark.parametrize(
    ("units", "ending"),
    [
        (3, np.asarray),
        (3, lambda z: softmax(z, 1)),
        (3, lambda z: log_softmax(z, 1)),
        (3, lambda z: 100 * softmax(z, 1)),
        (1, np.asarray),
        (1, expit),
    ],
)
def test_logits_and_probabilities_are_told_apart(units, ending, scale):
    """Even where the logits happen to lie between 0 and 1."""
    rng = np.random.default_rng(0)
    weights, images = scale * rng.normal(size=(3, units)), rng.integers(256, size=(5, 4, 4, 3))
    box = BlackBox(lambda x: ending(x.mean((1, 2)) @ weights + 0.5), (4, 4), Preprocessing())
    logits = images.mean((1, 2)) / 255 @ weights + 0.5
    expected = softmax(np.c_[0 * logits, logits] if units == 1 else logits, 1)
    np.testing.assert_allclose(softmax(box.logits(images), 1), expected, atol=1e-5)


def test_any_number_of_images_goes_through_a_fixed_batch():
    def forward(batch):
        assert len(batch) == 4
        return 2 * batch

    for count in range(1, 10):
        found = conventions.in_batches(forward, np.arange(count), 4, is_fixed=True)
        assert found.tolist() == list(range(0, 2 * count, 2))


def test_a_centre_crop_fills_its_frame_whatever_the_image():
    rng = np.random.default_rng(0)
    for _ in range(200):
        own, shape, share = (
            rng.integers(1, 90, 2),
            tuple(rng.integers(8, 40, 2)),
            rng.choice([1, 0.875]),
        )
        assert centre_cropped(np.zeros((*own, 3), "uint8"), shape, share).shape == (*shape, 3)


def test_users_images_are_seen_in_colour_by_every_model(field, tmp_path):
    from plantbench.studies.colour import in_full_colour_unless_published

    def colour(data, **settings):
        job = load_job("factors", True, settings)
        return in_full_colour_unless_published(job, [data]).settings.images.colour

    generated = pb.load_dataset(field)
    unmarked = shutil.copytree(field, tmp_path / "x", ignore=shutil.ignore_patterns(SYNTHETIC_MARK))
    photographs = pb.load_dataset(unmarked)
    assert colour(photographs) == "rgb"
    assert (
        colour(generated)
        == colour(photographs, images={"colour": "excess_green"})
        == "excess_green"
    )
