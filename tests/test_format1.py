"""Runs that plantbench 0.2.0 made, from format1/runs.tar.xz, still give all that they gave."""

import shutil
import tarfile
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import ROOT, cli, stored_files

import plantbench as pb
from plantbench.backends.weights import Weights
from plantbench.commands import format1
from plantbench.models.fine_tuned.model import BuiltInFactory
from plantbench.models.own.saved import KerasFile
from plantbench.models.probe.model import Dinov2Factory

pytestmark = pytest.mark.xdist_group("format1")
HOME = ROOT / "tests/format1"
MODELS = {
    "factors": ["vgg16", "gplvm", "cae", "combined", "concepts", "pca"],
    "stress": ["mine", "colours"],
}


@pytest.fixture
def old(tmp_path, monkeypatch):
    with tarfile.open(HOME / "runs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.syspath_prepend(HOME)  # for the user's factories
    monkeypatch.chdir(tmp_path)
    return tmp_path


def assert_predicts_as_it_did(old, study, model, **options):
    expected = pd.read_csv(old / f"predicted/{model}/predictions.csv")
    found = pb.predict(old / study, expected.file.tolist(), model, **options)
    assert found.predicted.tolist() == expected.predicted.tolist()
    np.testing.assert_allclose(found.filter(like="p_"), expected.filter(like="p_"), atol=2e-3)
    return found


@pytest.mark.parametrize("study", MODELS)
def test_status_report_and_results_are_whole(old, study):
    out, before = old / study, shutil.copytree(old / study, old / "before")
    (out / "figures").mkdir(exist_ok=True)
    (out / "figures/mine.png").write_text("mine")
    assert cli("status", out).stdout.startswith("Finished")
    assert cli("report", out).returncode == 0
    assert "This report is partial" not in (out / "report.html").read_text()
    assert (out / "predictions.csv").read_bytes() == (before / "predictions.csv").read_bytes()
    then, now = (set((each / "metrics.csv").read_text().splitlines()) for each in (before, out))
    assert then < now
    assert all("_low," in row or "_high," in row for row in now - then)
    then, now = ({file.name for file in each.glob("tables/*")} for each in (before, out))
    assert then == now
    assert set(pd.read_csv(out / "verdicts.csv").model) == set(MODELS[study])
    drawn = pd.read_json(before / "store/figures.json")[0]
    assert {file.name for file in out.glob("figures/*")} == {*drawn, "mine.png"}
    assert "study of plantbench 0.2.0" in (out / "methods.txt").read_text()

    then, now = (xr.open_groups(each / "results.zarr", engine="zarr") for each in (before, out))
    assert then.keys() == now.keys()
    now["/"].attrs["plantbench"] = then["/"].attrs["plantbench"]
    for name in then:
        xr.testing.assert_identical(then[name], now[name])


@pytest.mark.parametrize("study", MODELS)
def test_refitted_models_predict_as_they_did_without_their_data(old, study):
    (old / "field/labels.csv").unlink()
    before = stored_files(old / study)
    for model in MODELS[study]:
        found = assert_predicts_as_it_did(old, study, model)
        assert (found.attrs["out"] / found["map"][0]).exists()
    assert stored_files(old / study) == before


def test_a_first_prediction_keeps_the_size_that_the_run_chose(old):
    for file in old.glob("factors/store/final_model-*"):
        file.unlink()
    before = stored_files(old / "factors").keys()
    assert_predicts_as_it_did(old, "factors", "gplvm", maps=False, data=old / "field")
    steps = [name.partition("-")[0] for name in stored_files(old / "factors").keys() - before]
    assert (steps.count("gplvm"), steps.count("pick")) == (1, 0)


def test_run_computes_again_and_keeps_the_old_report(old):
    metrics = (old / "factors/metrics.csv").read_text()
    settings = {"models": ["majority"], "cv": {"repeats": 1, "folds": 2}, "check_data": False}
    pb.run("factors", old / "field", old / "factors", settings=settings, workers=1)
    assert (old / "factors/earlier/1/metrics.csv").read_text() == metrics
    rows = (old / "factors/metrics.csv").read_text().splitlines()
    assert {row for row in rows if "_low," not in row and "_high," not in row} < set(
        metrics.splitlines()
    )


ZOO = "plantbench.models.networks"
PRETRAINED = {"identity": "id", "places": {"weights": "imagenet"}}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            {"address": f"{ZOO}.zoo:resnet50", "options": {"train_all": True}, **PRETRAINED},
            BuiltInFactory((8, 9), "resnet50", Weights("resnet50", "id", "imagenet"), True),
        ),
        (
            {"address": f"{ZOO}.zoo:nasnet", "options": {}, "identity": "", "places": {}},
            BuiltInFactory((8, 9), "nasnet"),
        ),
        (
            {
                "address": f"{ZOO}.dinov2:features",
                "options": {"network": "dinov2-base"},
                **PRETRAINED,
            },
            Dinov2Factory((8, 9), Weights("dinov2-base", "id", "imagenet")),
        ),
        (
            {
                "address": f"{ZOO}.saved:load",
                "options": {"sha256": "a", "white": 1},
                "places": {"file": "b"},
            },
            KerasFile((8, 9), "a", 1, "b"),
        ),
    ],
)
def test_the_factories_that_are_too_large_for_those_runs(old, new):
    assert asdict(found := format1._factory(old | {"shape": [8, 9]})) == asdict(new)
    assert type(found) is type(new)
