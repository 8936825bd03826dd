"""The whole study on generated images, through the Python interface."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image
from support import (
    ALL_MODELS,
    PIXEL_MODELS,
    QUICK,
    Faults,
    assert_golden,
    assert_restored_fit_predicts_as_it_did,
    cli,
    command,
    computed,
    models_of,
    result,
    set_options,
    stored_files,
    tasks_of,
)
from toy_steps import given_folds

import plantbench as pb
from plantbench.core.graph import Graph
from plantbench.core.labels import Truth
from plantbench.core.split import Split
from plantbench.data.synthetic import write_field
from plantbench.engine.clusters.local import LocalCluster
from plantbench.engine.folder import RunFolder
from plantbench.engine.ledger import Ledger
from plantbench.engine.progress import Progress
from plantbench.engine.run import compute
from plantbench.engine.store import Store
from plantbench.models.cae.model import Autoencoder
from plantbench.models.gplvm.model import GPLVM
from plantbench.models.latent.classifier import Tuning, svm
from plantbench.models.latent.selection import Selector

pytestmark = pytest.mark.xdist_group("factors")  # these share one run
MODELS = ["vgg16", "gplvm", "cae", "combined", "concepts", "pca", "majority"]
BOTH = ALL_MODELS | {
    "models": MODELS,
    "protocols": ["strict", "paper"],
    "concepts": {"size": 32, "count": 6},
    "cae.learning_rate": 1e-4,  # faster, it magnifies rounding, which differs between processors
}


@pytest.fixture(scope="module")
def done(field, tmp_path_factory):
    return pb.run("factors", field, tmp_path_factory.mktemp("run"), settings=BOTH, workers=2).out


@pytest.fixture
def copy(done, tmp_path):
    return shutil.copytree(done, tmp_path / "copy")


def test_the_products(done, field):
    metrics, predictions = (pd.read_csv(done / name) for name in ("metrics.csv", "predictions.csv"))
    assert list(metrics) == ["dataset", "model", "protocol", "repeat", "metric", "value"]
    right = (
        (predictions.label == predictions.predicted)
        .groupby([predictions.model, predictions.protocol])
        .mean()
    )
    reported = metrics.query("metric == 'accuracy'").set_index(["model", "protocol"]).value
    assert len(right) == 14
    assert right.to_dict() == pytest.approx(reported.to_dict())
    assert predictions.groupby(["protocol", "image"]).fold.nunique().max() == 1
    assert predictions.query("protocol == 'strict'").groupby("group").fold.nunique().max() == 1

    evaluation = xr.open_datatree(done / "results.zarr")["field/protocols/strict/cae/evaluation"]
    assert evaluation.probability.dims == ("repeat", "image", "class")
    assert pb.load_dataset(field).image_hash in evaluation.attrs["provenance"]["data_hashes"]
    provenance = result(done, "protocols/strict/vgg16/repeat0/fold0").provenance
    assert provenance["arguments"]["trainable"]["learning_rate"] == 1e-4
    assert "seed" in provenance["arguments"]
    assert ("keras" in provenance["versions"], provenance["device"]) == (True, "cpu")

    report = (done / "report.html").read_text()
    assert all(f"paper's figure {number}.)" in report for number in range(3, 11))
    assert "Synthetic images" in report
    assert "paper (optimistic)" in report
    assert "\\toprule" in (done / "tables/field-scores-strict.tex").read_text()
    assert all(
        words in (done / "methods.txt").read_text()
        for words in ("for 2 epochs", "Titsias", "keras 3")
    )
    assert (
        report.count("<img")
        == len(list(done.glob("figures/*.pdf")))
        == len(list(done.glob("figures/*.png")))
    )


@pytest.mark.usefixtures("undrawn")
def test_one_worker_gives_the_results_of_two(done, field, tmp_path):
    pb.run("factors", field, tmp_path, settings=BOTH, workers=1)
    for name in (name.removeprefix("field/") for name in tasks_of(done)):
        if not name.endswith("/time"):  # which is measured
            assert result(tmp_path, name).digests == result(done, name).digests, name


def test_a_second_run_computes_nothing_wherever_the_data_lies(copy, field, tmp_path):
    assert (
        pb.run("factors", shutil.copytree(field, tmp_path / "field"), copy, settings=BOTH).computed
        == 0
    )


@pytest.mark.usefixtures("undrawn")
def test_a_new_grid_point_that_loses_reruns_one_fit_and_one_pick(copy, field):
    pb.run("factors", field, copy, settings=BOTH | {"gplvm.dimensions": [3, 6, 9]})
    assert computed(copy) == {
        "field/models/gplvm/n_components/9",
        "field/models/gplvm/n_components",
    }


def test_a_damaged_result_is_computed_again(copy, field, done):
    name = "field/protocols/strict/pca/repeat0/fold1/features"
    path = Store(copy / "store").path(tasks_of(copy)[name]["key"])
    path.write_bytes(path.read_bytes()[:3000] + bytes(200) + path.read_bytes()[3200:])
    (copy / "figures/mine.png").write_text("the user's own")
    pb.run("factors", field, copy, settings=BOTH)
    assert computed(copy) == {name}
    assert (copy / "figures/mine.png").read_text() == "the user's own"
    assert (copy / "predictions.csv").read_text() == (done / "predictions.csv").read_text()


def test_each_steps_numbers_are_as_they_were(done, request):
    assert_golden(done, request)


@pytest.mark.parametrize("model", MODELS[:-1])
def test_a_restored_fit_predicts_as_it_did(done, field, model):
    # The GP-LVM embeds by an optimisation, which stops within 1% of its uncertainty.
    assert_restored_fit_predicts_as_it_did(done, "factors", field, BOTH, model, 1e-3)


def test_a_concepts_decision_is_the_sum_of_its_shares(done):
    shown, fit = result(done, "models/concepts/pictures"), result(done, "final/concepts")
    features = result(done, "final/concepts/features")["features"]
    logits = (features - fit["state_centre"]) @ fit["state_weights"] + fit["state_bias"]
    for lead in shown["share"].sum(1) + shown["bias"]:
        assert np.isclose(np.ptp(logits, axis=1), lead).any()
    assert features.min() >= 0


@pytest.mark.usefixtures("undrawn")
def test_nothing_fitted_in_a_strict_fold_depends_on_its_test_images_or_labels(
    done, field, tmp_path, monkeypatch
):
    """The study's own graph, with splits and sizes pinned, and the test fold replaced."""

    fold = result(done, "protocols/strict/pca/evaluation")["fold_of"][0]
    changed = shutil.copytree(field, tmp_path / "field")
    table, rng = pd.read_csv(changed / "labels.csv"), np.random.default_rng(0)
    table.loc[fold == 0, "label"] = rng.choice(["crop", "weed"], np.sum(fold == 0))
    table.to_csv(changed / "labels.csv", index=False)
    for file in table.file[fold == 0]:
        Image.fromarray(rng.integers(256, size=(64, 64, 3), dtype=np.uint8)).save(changed / file)

    for kind, search in [(GPLVM, "gplvm/n_components"), (Autoencoder, "cae/code_size")]:
        monkeypatch.setattr(kind, "chosen_size", result(done, f"models/{search}")["size"])
    pinned = given_folds.task("field/split")(fold.tolist())
    monkeypatch.setattr(Graph, "_splitting", lambda *_: pinned)
    models = models_of("factors", pb.load_dataset(changed), BOTH).values()
    folder = RunFolder(tmp_path / "out")
    with folder.locked() as lease:
        ledger = Ledger([m.fit(m.graph.folds("strict")[0]) for m in models], Store(folder.store))
        compute(ledger, LocalCluster(print, 1), folder, Progress(), {}, lease)

    def both(name, part):
        return [result(out, f"protocols/strict/{name}")[part] for out in (done, folder.path)]

    for model in ("gplvm", "cae", "combined", "concepts", "pca"):
        before, after = both(f"{model}/repeat0/fold0/features", "features")
        np.testing.assert_array_equal(before[fold != 0], after[fold != 0])
        assert not np.allclose(before[fold == 0], after[fold == 0])
        np.testing.assert_array_equal(*both(f"{model}/repeat0/fold0/features", "relevance"))
        np.testing.assert_equal(*both(f"{model}/repeat0/fold0", "fitted"))
    np.testing.assert_array_equal(*both("concepts/repeat0/fold0", "state_weights"))
    np.testing.assert_array_equal(*both("vgg16/repeat0/fold0", "weights"))
    np.testing.assert_array_equal(*both("majority/repeat0/fold0", "probability"))


def test_the_strict_svm_decides_an_image_regardless_of_the_other_test_images_and_labels():

    rng = np.random.default_rng(0)
    label, fold = np.arange(90) % 2, np.arange(90) // 30
    features = rng.normal(size=(90, 6)) + np.outer(label, [1, 0.5, 0, 0, 0, 0])
    other_label, other_features = label.copy(), features.copy()
    other_label[:30], other_features[1:30] = 1 - label[:30], 9 * rng.normal(size=(29, 6))
    split, selector = Split(fold != 0, fold == 0), Selector(None, 0.1, "python")

    def first_probability(x, y, select_on_all, inner_folds):
        truth, tuning = Truth(y, np.arange(90)), Tuning((5, 1), inner_folds, False)
        return svm(x, None, truth, split, selector, select_on_all, tuning, 0).probability[0, 0]

    for leaks, *protocol in [(False, False, 3), (True, True, 3), (True, False, None)]:
        before, after = (
            first_probability(*data, *protocol)
            for data in [(features, label), (other_features, other_label)]
        )
        assert (before != after) == leaks


def test_constant_features_name_the_commonest_class_and_say_so():
    rows = np.arange(30)
    truth, split = Truth(np.minimum(rows % 3, 1), rows), Split(rows >= 15, rows < 15)
    selector, tuning = Selector(None, 0.1, "python"), Tuning((3, 1), 2, False)
    fit = svm(np.zeros((30, 2)), None, truth, split, selector, False, tuning, 0)
    assert fit.fitted == {"no_solution": True}
    assert fit.predicted.all()


@pytest.mark.usefixtures("undrawn")
def test_shuffled_labels_give_chance_and_true_ones_do_not(tmp_path):
    field = write_field(tmp_path / "field", plots=30)
    settings = PIXEL_MODELS | {"models": ["gplvm", "pca"], "cv.folds": 3}
    for shuffled, low, high in [(False, 0.8, 1), (True, 0.41, 0.59)]:  # chance ± 2.8 deviations
        pb.run("factors", field, tmp_path / "out", settings=settings | {"shuffle_labels": shuffled})
        scores = pd.read_csv(tmp_path / "out/metrics.csv").query("metric == 'balanced_accuracy'")
        assert scores.value.between(low, high).tolist() == [True, True]


@pytest.mark.usefixtures("undrawn")
def test_r_and_python_predict_the_same_labels(live_r, copy, field, done):
    pb.run("factors", field, copy, settings=BOTH | {"engine": "r"})
    assert {tasks_of(copy)[name]["step"] for name in computed(copy)} >= {"svm", "comparison"}
    assert "e1071" in result(copy, "protocols/paper/pca/repeat0/fold0").provenance["versions"]
    in_r, in_python = (pd.read_csv(out / "predictions.csv") for out in (copy, done))
    assert in_r.predicted.equals(in_python.predicted)


def test_a_killed_run_reports_what_it_has_and_resumes(done, field, tmp_path):
    faults, out = Faults(tmp_path / "faults"), tmp_path / "out"
    faults.arm("hold mid-write", "gplvm/evaluation")
    arguments = "run", "factors", "--data", field, "--out", out, *set_options(PIXEL_MODELS)
    with subprocess.Popen(command(*arguments), env=faults.env) as driver:
        faults.held()
        driver.kill()
    finished = stored_files(out)
    assert cli("report", out).returncode == 0
    assert "This report is partial" in (out / "report.html").read_text()
    assert cli(*arguments).returncode == 0
    assert finished.items() <= stored_files(out).items()
    name = "protocols/strict/gplvm/evaluation"
    assert result(out, name).digests == result(done, name).digests
    assert "This report is partial" not in (out / "report.html").read_text()


def test_three_classes_in_rgb_folders_with_awkward_names(field, tmp_path):
    names = ["=1+1", "<b>$x^$ é", "NA"]
    for i, file in enumerate(sorted(field.glob("images/*"))):
        (folder := tmp_path / "my data" / names[i % 3]).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder)
    settings = ALL_MODELS | {"images.colour": "rgb"}
    run = pb.run("factors", tmp_path / "my data", tmp_path / "out", settings=settings)
    predictions = pd.read_csv(run.out / "predictions.csv", keep_default_na=False)
    assert set(predictions.label) == {"'=1+1", *names[1:]}
    np.testing.assert_allclose(predictions.filter(like="p_").sum(axis=1), 1)
    assert "&lt;b&gt;$x^$ é" in run.report.read_text()
    assert "<b>$x" not in run.report.read_text()


def test_the_papers_data_is_recognised_and_set_beside_the_published_figures(real_data, tmp_path):
    moved = shutil.copytree(
        real_data / "carrot", tmp_path / "elsewhere", copy_function=shutil.copyfile
    )
    table = moved / "annotation.csv"
    table.write_text(table.read_text().replace(";", ",").replace("\n", "\r\n"))
    grid = {"gplvm.inducing": [150], "gplvm.dimensions": [150], "svm.guided_trials": 0}
    settings = QUICK | {"models": ["gplvm"], "protocols": ["paper"], "cv.repeats": 1, **grid}
    report = pb.run("factors", moved, tmp_path / "out", settings=settings).report.read_text()
    assert "<td>92.08%</td>" in report
    assert report.count("<td>0 2 4 5 7 10 11 12 13 14 16 18 19 22</td>") == 2
    assert "cv.repeats = 1 (not 10)" in report
