"""The study on generated leaves, with a tiny network that comes by the users' route."""

import shutil
import tracemalloc
from itertools import chain

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image
from support import (
    QUICK,
    TINY_NETWORK,
    assert_golden,
    assert_restored_fit_predicts_as_it_did,
    metrics_of,
    result,
)

import plantbench as pb
from plantbench.core.settings import METHODS
from plantbench.core.shards import Shard, pools
from plantbench.data.batches import Pool
from plantbench.engine.store import Store

pytestmark = pytest.mark.xdist_group("stress")
SETTINGS = (
    QUICK
    | TINY_NETWORK
    | {
        "models": ["tiny", "majority"],
        "cv.test_share": 0.25,
        "training.poses": 2,
        "explain": {"images": 12, "randomised": 4, "samples": 8},
    }
)


@pytest.fixture(scope="module")
def done(leaves, tmp_path_factory):
    return pb.run(
        "stress", leaves, tmp_path_factory.mktemp("run"), settings=SETTINGS, workers=1
    ).out


def test_one_split_by_group_is_tested_and_reported(done):
    predictions, report = pd.read_csv(done / "predictions.csv"), (done / "report.html").read_text()
    assert predictions.groupby("model").size().tolist() == [18, 18]
    assert set(predictions.groupby(["model", "group"]).size()) == {2}
    assert metrics_of(done)["tiny", "accuracy"] > 0.9
    assert all(
        words in report
        for words in ("Right, and well explained", "Confusion matrix", "Edge detector")
    )
    assert len(pd.read_csv(done / "tables/leaves-explanations-tiny.csv")) == len(METHODS) + 3


def test_the_scores_are_those_of_the_stored_maps_on_held_out_images(done, leaves):
    part = result(done, "protocols/strict/tiny/repeat0/fold0/attributions/0")
    scores = metrics_of(done)["tiny"]
    index, data = part["index"][part["sampled"]], pb.load_dataset(leaves)
    assert set(index) <= set(pd.read_csv(done / "predictions.csv").image)
    lesion = np.array([data.masks[i][1::2, 1::2] == 255 for i in index])
    heat = np.maximum(part["maps"][part["sampled"], METHODS.index("lrp_epsilon")], 0)
    share = np.mean((heat * lesion).sum((1, 2)) / heat.sum((1, 2)))
    assert scores["lesion_share.lrp_epsilon"] == pytest.approx(share, rel=1e-4)
    assert scores["lesion_share.chance"] == pytest.approx(lesion.mean())
    assert scores["worst_completeness_error"] <= 0.0201


def test_a_network_that_reads_lesions_is_shown_to(done):
    scores = metrics_of(done)["tiny"]
    assert scores["lesion_share.integrated_gradients"] > 3 * scores["lesion_share.chance"]
    assert scores["deletion.smoothgrad"] > scores["deletion.chance"]
    assert all(scores[f"randomised_correlation.{method}"] != 0 for method in METHODS[:-1])
    assert scores["randomised_correlation.edges"] == pytest.approx(1)
    agreement = xr.open_datatree(done / "results.zarr")[
        "leaves/protocols/strict/tiny/explanations"
    ].agreement
    assert agreement[METHODS.index("lrp_z"), METHODS.index("input_x_gradient")] > 0.99


@pytest.mark.usefixtures("undrawn")
def test_training_does_not_depend_on_the_test_images(done, leaves, tmp_path):
    changed, rng = shutil.copytree(leaves, tmp_path / "leaves"), np.random.default_rng(0)
    for file in set(pd.read_csv(done / "predictions.csv").file):
        Image.fromarray(rng.integers(256, size=(64, 64, 3), dtype=np.uint8)).save(changed / file)
    settings = SETTINGS | {"explain": {"images": 1, "methods": ["gradient"]}}
    again = pb.run("stress", changed, tmp_path / "out", settings=settings, workers=1).out
    before, after = (
        result(out, "protocols/strict/tiny/repeat0/fold0").digests for out in (done, again)
    )
    assert (
        before["weights"] == after["weights"],
        before["probability"] == after["probability"],
    ) == (True, False)


def test_a_restored_fit_predicts_as_it_did(done, leaves):
    assert_restored_fit_predicts_as_it_did(done, "stress", leaves, SETTINGS, "tiny")


def test_each_steps_numbers_are_as_they_were(done, request):
    assert_golden(done, request)


def test_an_epoch_has_each_training_image_once_and_never_holds_the_whole_set(tmp_path):
    store, everyone = Store(tmp_path), np.arange(3200)
    for k in range(64):
        values = everyone[k::64, None] * np.ones(2048)
        store.save(str(k), {"index": ("image", everyone[k::64]), "values": ("image x", values)}, {})
    shards, seen = [Shard.stored_in(store.open(str(k))) for k in range(64)], []
    tracemalloc.start()
    epoch = pools(shards, everyone % 5 > 0, everyone, 32, np.random.default_rng(0))
    for values, label in chain.from_iterable(map(Pool.batches, epoch)):
        np.testing.assert_array_equal(values[:, 0], label)
        seen += label.tolist()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sorted(seen) == everyone[everyone % 5 > 0].tolist()
    assert peak < 3200 * 2048 * 8 / 3
