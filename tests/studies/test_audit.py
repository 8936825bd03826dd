"""The audit, on generated images whose truth is known."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import PIXEL_MODELS, TINY_NETWORK, assert_golden, metrics_of

import plantbench as pb
from plantbench.data import backgrounds, masks
from plantbench.data.synthetic import write_field
from plantbench.stats.shortcut import permutation_test

pytestmark = pytest.mark.xdist_group("audit")
SETTINGS = (
    PIXEL_MODELS
    | TINY_NETWORK
    | {
        "models": ["tiny", "pca"],
        "cv.folds": 3,
        "check_data": True,
        "duplicates": "near",
        "training.epochs": 8,
    }
)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return write_field(tmp_path_factory.mktemp("data") / "field", plots=15)


@pytest.fixture(scope="module")
def done(clean, tmp_path_factory):
    planted = {
        "planted": {"artefacts": ["tag", "darker"], "rates": [1.0], "explained": 2},
        "explain.samples": 8,
    }
    return pb.run("audit", clean, tmp_path_factory.mktemp("run"), settings=SETTINGS | planted).out


def test_clean_data_and_its_models_are_not_flagged(done):
    """120 images are too few for a "no", which test_verdicts.py gets from 600."""
    verdicts = pd.read_csv(done / "verdicts.csv").query("check != 'beats_chance'")
    assert set(verdicts.check) >= {"background", "uses_background", "acquisition"}
    assert "yes" not in set(verdicts.verdict)
    assert metrics_of(done)["background", "mask_overlap"] > 0.8
    assert len(pd.read_csv(done / "tables/field-suspects-tiny.csv")) == 120


def test_a_planted_tag_is_leaned_on_and_its_images_are_found(done):
    scores = metrics_of(done)["tiny"]
    assert scores["tag_100.lean"] > 0.5
    assert scores["tag_100.lean_margin"] > 0  # even if every image follows the tag
    assert scores["tag_100.ranking_auroc"] >= 0.95
    assert (
        scores["tag_100.on_artefact.integrated_gradients"]
        > 3 * scores["tag_100.on_artefact.chance"]
    )


def test_a_planted_cue_is_leaned_on_and_looked_for_in_no_map(done):
    scores = metrics_of(done)["tiny"]
    assert scores["darker_100.lean"] > 0.5
    assert [name for name in scores.index if "darker" in name] == [
        "darker_100.lean",
        "darker_100.lean_margin",
    ]


def test_each_steps_numbers_are_as_they_were(done, request):
    assert_golden(done, request)


def test_tinted_soil_is_flagged_without_masks_and_traced_to_its_factors(clean, tmp_path):
    data, tinted = pb.load_dataset(clean), shutil.copytree(clean, tmp_path / "field")
    for i in np.flatnonzero(data.labels == "crop"):
        bluer = np.where(
            data.masks[i][..., None] > 0, data.images[i], data.images[i] * [0.7, 0.8, 1.5]
        )
        Image.fromarray(bluer.clip(0, 255).astype(np.uint8)).save(tinted / data.samples[i].file)
    pd.read_csv(clean / "labels.csv").drop(columns="mask").to_csv(tinted / "labels.csv")
    run = pb.run(
        "audit",
        tinted,
        tmp_path / "out",
        settings=SETTINGS | {"models": ["pca"], "planted.artefacts": []},
    )
    scores = metrics_of(run.out)
    assert (scores["background", "shortcut_in_data"], scores["pca", "uses_background"]) == (1, 1)
    assert scores["pca", "accuracy_within"] > 0.9 > 0.5 > scores["pca", "accuracy_between"]
    assert scores["pca", "background_factors"] >= 1
    assert "Don&#39;t trust PCA" in run.report.read_text()


def test_generated_fields_are_flagged_in_at_most_one_seed_of_twenty(tmp_path):
    """With automatic masks, whose misses could show the plant to the background's model."""
    flagged, scores, rng = 0, [], np.random.default_rng(0)
    for seed in range(20):
        data = pb.load_dataset(write_field(tmp_path / str(seed), plots=12, seed=seed))
        seen = np.array([backgrounds.seen(image, masks.segment(image)) for image in data.images])
        common = backgrounds.Common.of(seen[::3])
        x = np.array([backgrounds.describe(common.removed_from(each), rng) for each in seen])
        label = (data.labels == "crop") * 1
        found = permutation_test(x, label, data.groups, 499, seed)
        flagged += found.p <= 0.01
        scores.append(found.outcomes.score.value)
    assert flagged <= 1
    assert np.mean(scores) < 0.54  # though the plants' sizes alone give 100%


@pytest.mark.usefixtures("undrawn")
def test_tomato_gives_its_label_away(real_data, tmp_path):
    settings = {
        "models": ["background"],
        "cv.folds": 2,
        "audit.permutations": 199,
        "duplicates": "exact",
        "look_with": "colour",
    }
    table = pd.read_csv(real_data / "tomato/labels.csv")[::3]
    table["file"] = [real_data.absolute() / "tomato" / file for file in table.file]
    (tmp_path / "data").mkdir()
    table.to_csv(tmp_path / "data/labels.csv", index=False)
    out = pb.run("audit", tmp_path / "data", tmp_path / "out", settings=settings).out
    scores = metrics_of(out)["background"]
    assert scores["shortcut_in_data"] == 1
    assert scores["balanced_accuracy"] > 0.6
