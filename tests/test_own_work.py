"""A researcher's way through: init, inspect, their own models, and predict."""

import shutil
import subprocess

import keras
import numpy as np
import pandas as pd
import pytest
import tiny_models
from PIL import Image
from support import PIXEL_MODELS, ROOT, cli, computed, metrics_of, tasks_of

import plantbench as pb

JOB = """
study = "stress"
data = {data!r}
models = ["mine", "colours", "majority"]
check_data = false
look_with = "colour"
cv.test_share = 0.25
training = {{ size = 32, epochs = 2 }}
explain = {{ images = 2, methods = ["gradient"] }}
model.mine = {{ factory = "mylab:classifier" }}
model.colours = {{ factory = "lab.features:extremes", kind = "extractor" }}
"""


@pytest.fixture
def project(leaves, tmp_path):
    home = tmp_path / "my project's $HOME"
    assert cli("init", home).returncode == 0
    (home / "job.toml").write_text(
        JOB.format(data=str(shutil.copytree(leaves, tmp_path / "leaves")))
    )
    (home / "lab").mkdir()
    (home / "lab/features.py").write_text("from helpers import extremes\n")
    shutil.copy(tiny_models.__file__, home / "helpers.py")
    return home


def test_init_gives_files_that_work_and_overwrites_none(field, tmp_path):
    home = tmp_path / "my project's $HOME"
    cli("init", home, "--data", field)
    plan = subprocess.run(
        ["bash", home / "run.sh", "--dry-run"], capture_output=True, text=True, cwd=tmp_path
    )
    assert (plan.returncode, "#SBATCH --gres=gpu:1" in plan.stdout) == (0, True)
    (home / "job.toml").write_text("mine")
    assert cli("init", home).returncode == 2
    assert (home / "job.toml").read_text() == "mine"
    ours, theirs = (
        path.read_text().splitlines()[2:]
        for path in (ROOT / "slurm/cluster.toml", home / "cluster.toml")
    )
    assert ours == theirs


@pytest.mark.usefixtures("undrawn")
def test_own_models_are_trained_follow_their_code_and_predict_once_the_data_is_gone(
    project, leaves, tmp_path
):
    out = pb.run(project / "job.toml", out=tmp_path / "out").out
    assert metrics_of(out)["colours", "accuracy"] > 0.9
    assert ("mine", "lesion_share.gradient") in metrics_of(out)

    with (project / "helpers.py").open("a") as helpers:
        helpers.write("extremes = lambda shape, f=extremes: lambda x: f(shape)(x)[:, :-1]\n")
    pb.run(project / "job.toml", out=out)
    assert {tasks_of(out)[name]["step"] for name in computed(out)} >= {"extract", "head"}
    assert not any("/mine/repeat" in name for name in computed(out))

    status, new = tasks_of(out), [leaves / "images/00-0.png", leaves / "images/02-5.png"]
    first = cli("predict", out, *new)
    assert [line.split("\t")[1] for line in first.stdout.splitlines()[:2]] == ["kind 00", "kind 02"]
    assert tasks_of(out) == status
    shutil.rmtree(tmp_path / "leaves")
    table = pb.predict(out, new)
    assert table.attrs["out"] == out / "predicted/2"
    np.testing.assert_allclose(
        table.probability, pd.read_csv(out / "predicted/1/predictions.csv").probability
    )
    assert Image.open(table.attrs["out"] / table["map"][0]).size == (512, 256)
    for arguments, message in [
        ([*new, "--model", "mine"], "give --data"),
        ([*new, "--model", "colors"], "Did you mean 'colours'?"),
        ([*new, "--out", out], "would be overwritten"),
        ([project / "job.toml"], "Can't read the image"),
    ]:
        refused = cli("predict", out, *arguments)
        assert (refused.returncode, message in refused.stderr) == (2, True)
    assert len(pb.predict(out, new, "mine", data=leaves)) == 2


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def classifier(shape, n):\n    return 1 / 0", r"ZeroDivisionError.*mylab\.py, line 2"),
        (
            "import helpers\nclassifier = lambda s, n: helpers.classifier(s, 7)",
            r"\(7,\) outputs, but there are 3",
        ),
        (
            "import functools, helpers\nclassifier = functools.cache(helpers.classifier)",
            "same layers each time",
        ),
        ("def classifier(:", r"mylab\.py, line 1"),
        (None, "no module 'mylab'"),
    ],
)
def test_a_broken_factory_is_refused_before_any_work(project, tmp_path, code, message):
    (project / "mylab.py").write_text(code) if code else (project / "mylab.py").unlink()
    with pytest.raises(pb.InputError, match=message):
        pb.run(project / "job.toml", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_trained_file_is_audited_as_it_is(field, tmp_path):
    """It takes bytes, and has one sigmoid unit, which stands for the crop."""
    layers = [keras.Input((16, 16, 3)), keras.layers.Flatten(), keras.layers.Dense(1, "sigmoid")]
    model, data = keras.Sequential(layers), pb.load_dataset(field)
    weights = np.random.default_rng(0).normal(0, 1e-3, (768, 1))
    model.set_weights([weights - weights.mean(), np.zeros(1)])
    model.save(tmp_path / "old.keras")
    table = {"file": str(tmp_path / "old.keras"), "white": 255, "classes": ["weed", "crop"]}
    settings = {"models": ["old"], "model.old": table, "cv.folds": 2, "planted.artefacts": []}
    settings["look_with"] = "colour"
    out = pb.run("audit", field, tmp_path / "out", settings=settings).out
    expected = model(
        np.array([Image.fromarray(image).resize((16, 16)) for image in data.images], "float32")
    )
    np.testing.assert_allclose(
        pd.read_csv(out / "predictions.csv").query("model == 'old'").p_crop,
        expected[:, 0],
        atol=1e-4,
    )
    assert ("old", "relevance_off_plant") in metrics_of(out)


def test_copies_are_found_named_and_kept_in_one_fold(field, tmp_path):
    home, data = tmp_path / "photos", pb.load_dataset(field)
    for sample, image in zip(data.samples, data.images, strict=True):
        (home / sample.label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).resize((256, 256)).save(
            home / sample.label / sample.file.removeprefix("images/")
        )
    copies = {
        "crop/00-0.png": "crop/same.png",
        "crop/01-0.png": "weed/<b>small.jpg",
        "weed/02-5.png": "weed/turned.webp",
    }
    shutil.copy(home / "crop/00-0.png", home / "crop/same.png")
    Image.open(home / "crop/01-0.png").resize((150, 150)).save(
        home / "weed/<b>small.jpg", quality=70
    )
    Image.open(home / "weed/02-5.png").rotate(90).point(lambda v: 1.1 * v).save(
        home / "weed/turned.webp"
    )
    (home / "weed/broken.jpg").write_text("no")

    found = pb.inspect(home, tmp_path / "inspection")
    assert found.faults["Exact duplicates"] == ["crop/00-0.png, crop/same.png"]
    assert found.faults["Near duplicates"] == [", ".join(pair) for pair in list(copies.items())[1:]]
    assert found.faults["Duplicates with conflicting labels"] == [
        "crop/01-0.png (crop), weed/<b>small.jpg (weed)"
    ]
    assert "broken.jpg" in cli("inspect", home, "--out", tmp_path / "inspection").stdout
    assert "<b>small" not in found.page.read_text()

    (home / "weed/broken.jpg").unlink()
    run = pb.run(
        "factors",
        home,
        tmp_path / "out",
        settings=PIXEL_MODELS | {"models": ["majority"], "cv.repeats": 8, "duplicates": "near"},
    )
    folds = pd.read_csv(run.out / "predictions.csv").pivot(
        index="repeat", columns="file", values="fold"
    )
    assert all(folds[a].equals(folds[b]) for a, b in copies.items())
    assert "weed/&lt;b&gt;small.jpg (weed)" in run.report.read_text()


@pytest.mark.usefixtures("undrawn")
def test_a_training_copy_of_a_test_image_is_left_out(field, tmp_path):
    for i, sample in enumerate(pb.load_dataset(field).samples):
        (folder := tmp_path / "data" / ("test" if i < 12 else "train") / sample.label).mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(field / sample.file, folder)
    shutil.copy(field / "images/00-0.png", tmp_path / "data/train/crop/again.png")
    run = pb.run(
        "factors",
        tmp_path / "data",
        tmp_path / "out",
        settings={"models": ["majority"], "cv.repeats": 1, "check_data": False},
    )
    assert pd.read_csv(run.out / "predictions.csv").p_crop.tolist() == [0.5] * 12
    assert "1 training images were left out" in run.report.read_text()


def test_a_class_name_is_not_read_as_tex_on_the_contact_sheet(field, tmp_path):
    for number, name in enumerate(["$_$", "5$ or 6$"]):
        (tmp_path / "data" / name).mkdir(parents=True)
        shutil.copy(field / f"images/00-{number}.png", tmp_path / "data" / name)
    assert pb.inspect(tmp_path / "data", tmp_path / "page").page.exists()


@pytest.mark.usefixtures("undrawn")
def test_an_ensemble_and_a_file_in_half_precision_keep_their_probabilities(field, tmp_path):
    """And a factory that Keras can't copy is explained."""
    layers, images = keras.layers, keras.Input((16, 16, 3))
    keras.utils.set_random_seed(0)
    flat = layers.Flatten()(layers.Rescaling(8, -3)(images))
    files = {
        "both": layers.Average()([layers.Dense(2, "softmax")(flat) for _ in range(2)]),
        "half": layers.Dense(2, "softmax", dtype="mixed_bfloat16")(flat),
    }
    settings = {"models": [*files, "odd"], "cv.test_share": 0.5, "training.epochs": 1}
    settings |= {"check_data": False, "look_with": "colour"}
    settings |= {"explain": {"images": 2, "methods": ["gradient", "integrated_gradients"]}}
    settings["model.odd"] = {"factory": "tiny_models:with_a_lambda", "size": 16}
    for name, outputs in files.items():
        keras.Model(images, outputs).save(tmp_path / f"{name}.keras")
        settings[f"model.{name}"] = {"file": str(tmp_path / f"{name}.keras"), "white": 1}
    out = pb.run("stress", field, tmp_path / "out", settings=settings).out
    small = np.array([Image.fromarray(x).resize((16, 16)) for x in pb.load_dataset(field).images])
    for name, outputs in files.items():
        rows = pd.read_csv(out / "predictions.csv").query(f"model == {name!r}")
        own = keras.ops.cast(keras.Model(images, outputs)(small / np.float32(255)), "float32")
        np.testing.assert_allclose(rows.p_crop, np.array(own)[rows.image, 0], atol=0.02)
    assert ("odd", "randomised_correlation.gradient") in metrics_of(out)
