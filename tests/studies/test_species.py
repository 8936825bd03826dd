"""The study on generated leaves with a split of their own: a class of two, and one
never trained.
"""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from support import (
    assert_golden,
    assert_restored_fit_predicts_as_it_did,
    computed,
    metrics_of,
    result,
    tasks_of,
)

import plantbench as pb
from plantbench.bench.cases.networks import dinov2_weights
from plantbench.commands import format1
from plantbench.data.synthetic import write_leaves
from plantbench.engine.store import Store

pytestmark = pytest.mark.xdist_group("species")
COUNTS = (12, 12, 12, 4, 12, 4)
MODELS = [
    "oneclass",
    "oneclass_error",
    "oneclass_flat",
    "oneclass_pretrained",
    "probe",
    "contour",
    "majority",
]


def with_own_split(folder, counts):
    table = pd.read_csv(write_leaves(folder, counts) / "labels.csv")
    test = table.group.str.contains(r"^5-|-[15]$")
    table.assign(split=np.where(test, "test", "train"), author=table.group.str[-1]).to_csv(
        folder / "labels.csv"
    )
    return folder


@pytest.fixture(scope="module")
def setting(tmp_path_factory):
    home = tmp_path_factory.mktemp("species")
    sizes = {
        "size": 32,
        "epochs": 2,
        "siamese_epochs": 1,
        "least_steps": 8,
        "batch_size": 4,
        "classes_per_cluster": 3,
    }
    settings = {
        "models": MODELS,
        "check_data": False,
        "look_with": "colour",
        "duplicates": "exact",
        "oneclass": sizes,
        "probe": {"backbone": "dinov2-small", "size": 42},
    }
    return with_own_split(home / "leaves", COUNTS), settings | {
        "networks.weights": dinov2_weights(home, 64)
    }


@pytest.fixture(scope="module")
def done(setting, tmp_path_factory):
    return pb.run("species", setting[0], tmp_path_factory.mktemp("run"), settings=setting[1]).out


def test_the_own_split_is_honoured_and_the_unseen_class_is_a_miss(done, setting):
    table = pd.read_csv(setting[0] / "labels.csv")
    predictions = pd.read_csv(done / "predictions.csv")
    assert set(predictions.file) == set(table.file[table.split == "test"])
    assert not predictions["p_kind 05"].any()
    assert result(done, "protocols/strict/probe/evaluation")["top"][0, -1] == 18 / 22
    assert metrics_of(done)["contour", "accuracy"] > 3 * metrics_of(done)["majority", "accuracy"]
    assert {"official_score", "top5", "unknown_auroc", "unknown_refused"} <= set(
        metrics_of(done)["oneclass_pretrained"].index
    )


def test_an_image_is_scored_by_one_clusters_classes_and_the_flat_model_by_all(done):
    cluster = result(done, "protocols/strict/oneclass/routing")["cluster"]
    scores = metrics_of(done)["oneclass"]
    asked, flat = (
        result(done, f"protocols/strict/{m}/repeat0/fold0")["probability"] > 0
        for m in ("oneclass", "oneclass_flat")
    )
    assert sorted(set(cluster)) == [-1, 0, 1]
    assert all((row == (cluster == cluster[row][0])).all() for row in asked)
    assert flat[:, :5].all()
    assert scores["accuracy"] <= scores["accuracy_if_routed_perfectly"]
    report = (done / "report.html").read_text()
    assert all(
        words in report for words in ("The hierarchy", "Reconstructions", "To classify an image")
    )


def test_a_class_of_two_images_trains_on_one_and_validates_on_the_other(done):
    assert sorted(
        result(done, "protocols/strict/oneclass/repeat0/fold0/class_images/3")["held"]
    ) == [False, True]


@pytest.mark.usefixtures("undrawn")
def test_a_new_species_trains_only_itself_and_its_clusters_siameses(done, setting, tmp_path):
    out = shutil.copytree(done, tmp_path / "out")
    more = with_own_split(tmp_path / "leaves", (*COUNTS, 12))
    pb.run("species", more, out, settings=setting[1] | {"models": ["oneclass"]})
    trained = {"class_autoencoder": set(), "class_siamese": set()}
    for name in computed(out):
        if (step := tasks_of(out)[name]["step"]) in trained:
            trained[step].add(int(name.rpartition("/")[2]))
    cluster = result(out, "protocols/strict/oneclass/routing")["cluster"]
    assert trained["class_autoencoder"] == {6}
    assert trained["class_siamese"] - {5} < {0, 1, 2, 3, 4, 6}
    assert trained["class_siamese"] >= set(np.flatnonzero(cluster == cluster[6]))


@pytest.mark.parametrize("model", ["oneclass", "oneclass_pretrained", "probe", "contour"])
def test_a_restored_fit_predicts_as_it_did(done, setting, model):
    assert_restored_fit_predicts_as_it_did(done, "species", *setting, model)


def test_format_1_names_the_same_fits_in_its_own_way(done, setting):
    """As 0.2.0 wrote a refitted model of these kinds, whose runs are too large to keep."""
    store, data, home = Store(done / "store"), pb.load_dataset(setting[0]), "protocols/strict"

    def stored(name):
        return {"stored": [result(done, f"{home}/{name}").key, None]}

    def each_class(name):
        return [stored(f"{name}/{number}") for number in range(len(COUNTS))]

    kinds = ("no_softmax", "softmax")
    oneclass = {
        "side": 32,
        "clusters": stored("oneclass/repeat0/fold0/clusters"),
        "autoencoders": each_class("oneclass/repeat0/fold0/class_autoencoder"),
        "siameses": [each_class(f"oneclass/{kind}/repeat0/fold0/class_siamese") for kind in kinds],
    }
    outline = {"address": "plantbench.models.contour:descriptor", "shape": [256, 256]}
    contour = {"factory": outline, "kind": "nearest", "fit": stored("contour/repeat0/fold0")}
    for model, kind, own in [
        ("oneclass", "oneclass:OneClass", oneclass),
        ("contour", "frozen:Frozen", contour),
    ]:
        old = {"kind": f"plantbench.steps.{kind}", "arguments": own | {"pad": True}}
        scores = result(done, f"{home}/{model}/evaluation")
        test = np.flatnonzero(scores["fold_of"][0] == 0)
        found = format1.predictor(json.dumps(old), store).predict(data.images[i] for i in test)
        np.testing.assert_allclose(found.probability, scores["probability"][0, test], atol=1e-4)


def test_each_steps_numbers_are_as_they_were(done, request):
    assert_golden(done, request)
