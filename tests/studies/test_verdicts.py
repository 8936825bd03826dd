"""The audit's three answers, on generated leaves whose truth is known. Masks are given."""

import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from intervals import made_up_cues, simulated
from PIL import Image, ImageFilter
from support import PIXEL_MODELS, ROOT, metrics_of, result, tasks_of

import plantbench as pb
from plantbench.checks import look_alikes
from plantbench.checks.acquisition.steps import cue_test
from plantbench.checks.giveaway import Permutations
from plantbench.checks.shortcut.steps import shortcut_test
from plantbench.core.labels import Truth
from plantbench.core.shards import Shard
from plantbench.core.split import Split
from plantbench.data.synthetic import write_leaves

pytestmark = pytest.mark.usefixtures("undrawn")
PLUGINS = [str(ROOT / "tests/plugins/simple_models.py")]
SETTINGS = {
    "models": ["colours", "majority"],
    "plugins": PLUGINS,
    "cv.usual_folds": 3,
    "look_with": "colour",
    "duplicates": "exact",
    "audit": {"permutations": 499, "ranked": 1},
    "planted.artefacts": [],
}
REMEMBERS = {
    "models": ["remembers"],
    "plugins": PLUGINS,
    "look_with": "colour",
}


def dealt(folder, count, cue=lambda image, mask: image, groups=None):
    """Leaves of one kind in two made-up classes, of which the second gets the cue."""
    table = pd.read_csv(write_leaves(folder, (count,)) / "labels.csv")
    table["group"] = np.arange(count) % (groups or count)
    table["label"] = np.where(table.group % 2, "b", "a")
    for row in table[table.label == "b"].itertuples():
        image, mask = (np.array(Image.open(folder / file)) for file in (row.file, row.mask))
        Image.fromarray(np.uint8(cue(image, mask > 0))).save(folder / row.file)
    table.to_csv(folder / "labels.csv", index=False)
    return folder


def audit(data, **settings):
    out = pb.run("audit", data, data.parent / "out", settings=SETTINGS | settings, workers=1).out
    table = pd.read_csv(out / "verdicts.csv")
    assert list(table) == ["dataset", "model", "protocol", "check", "verdict", "summary"]
    assert table.model.isna().tolist() == table.check.isin(["background", "acquisition"]).tolist()
    assert all(
        "would tell" in s or "can be tested" in s
        for s in table.query("verdict == 'unknown'").summary
    )
    return out, dict(zip(table.check, table.verdict, strict=True))


def on_blue(image, plant):
    return np.where(plant[..., None], image, image * [0.3, 0.4, 1])


def test_with_enough_clean_images_the_answer_is_no(tmp_path):
    out, found = audit(dealt(tmp_path / "data", 600))
    assert (found["background"], found["acquisition"], found["beats_chance"]) == ("no",) * 3
    assert "yes" not in found.values()
    assert "scored highest" not in (out / "report.html").read_text()
    table = pb.predict(out, tmp_path / "data/images/00-0.png", maps=False)
    assert "is no use" in table.attrs["warnings"][0]


@pytest.mark.parametrize(("trays", "answer"), [(10, "yes"), (6, "unknown")])
def test_trays_on_their_own_cloth_tell_only_if_there_are_enough(tmp_path, trays, answer):
    out, found = audit(dealt(tmp_path / "data", 60, on_blue, trays))
    assert (found["background"], found["uses_background"]) == (answer, "yes")
    assert found["acquisition"] != "yes"
    test = result(out, "protocols/strict/background/shortcut")
    assert test["p"] == pytest.approx(2 / 252 if trays == 10 else 2 / 20)
    assert ("shortcut_in_data" in (out / "metrics.csv").read_text()) == (answer == "yes")
    table = pb.predict(out, tmp_path / "data/images/00-0.png", maps=False)
    assert any("Don't trust" in warning for warning in table.attrs["warnings"])


@pytest.mark.parametrize(
    ("name", "cue"),
    [
        ("exposure and white balance", lambda image, _: image * [0.8, 0.7, 0.6]),
        (
            "noise",
            lambda image, _: np.clip(np.random.default_rng(image.sum()).normal(image, 25), 0, 255),
        ),
        ("sharpness", lambda image, _: Image.fromarray(image).filter(ImageFilter.GaussianBlur(2))),
    ],
)
def test_a_cameras_cue_is_named(tmp_path, name, cue):
    out, found = audit(dealt(tmp_path / "data", 80, cue))
    assert name in result(out, "acquisition")["telling"]
    assert (found["acquisition"], found["uses_acquisition"]) == ("yes", "yes")


def test_a_tag_between_the_leaves_gets_no_no(tmp_path):
    table = pd.read_csv(dealt(tmp_path / "data", 400) / "labels.csv")
    for row in table.itertuples():
        image, mask = (np.array(Image.open(tmp_path / "data" / x)) for x in (row.file, row.mask))
        paper = image[:, :1].repeat(24, axis=1)
        paper[26:38, 8:16] = (30, 60, 220) if row.label == "b" else paper[26:38, 8:16]
        Image.fromarray(np.hstack([image, paper, image])).save(tmp_path / "data" / row.file)
        Image.fromarray(np.hstack([mask, 0 * mask[:, :24], mask])).save(
            tmp_path / "data" / row.mask
        )
    settings = PIXEL_MODELS | {"models": ["majority"], "check_data": True}
    out = pb.run("factors", tmp_path / "data", tmp_path / "out", settings=settings, workers=1).out
    found = pd.read_csv(out / "verdicts.csv").set_index("check").loc["background"]
    assert (found.verdict, "between its leaves" in found.summary) == ("unknown", True)


def test_without_a_background_the_answer_is_unknown(leaves, tmp_path):
    data = shutil.copytree(leaves, tmp_path / "data")
    for file in data.glob("images/*"):
        Image.open(file).crop((29, 29, 35, 35)).resize((48, 48)).save(file)
    for file in data.glob("masks/*"):
        Image.new("L", (48, 48), 255).save(file)
    _, found = audit(
        data, models=["colours", "pca"], **{"planted.artefacts": ["tag"], "planted.rates": [1.0]}
    )
    del found["beats_chance"]
    assert set(found.values()) == {"unknown"}


def test_an_audit_trains_on_none_of_the_datas_own_test_images(tmp_path):
    table = pd.read_csv(dealt(tmp_path / "data", 60, on_blue) / "labels.csv")
    table["split"] = np.where(table.index < 20, "test", "train")
    table.to_csv(tmp_path / "data/labels.csv", index=False)
    out, found = audit(tmp_path / "data", planted={"artefacts": ["tag"], "rates": [1.0]})
    assert found["background"] == "yes"
    assert set(pd.read_csv(out / "predictions.csv").file) == set(table.file[:20])
    assert "data/planted/tag_100/labels" in tasks_of(out)
    assert set(result(out, "planted/tag_100/labels")["file"]) == set(table.file[20:])


def test_no_fit_of_an_audit_changes_with_its_own_test_images(tmp_path):
    table = pd.read_csv(dealt(tmp_path / "data", 40, on_blue) / "labels.csv")
    table["split"] = np.where(table.index < 12, "test", "train")
    table.to_csv(tmp_path / "data/labels.csv", index=False)

    def learned():
        settings = PIXEL_MODELS | {"models": ["gplvm"], "check_data": True, "cv.folds": None}
        out, _ = audit(tmp_path / "data", **settings)
        common = result(out, "models/background/common")["state_pattern"]
        return common, result(out, "models/gplvm/n_components")["scores"]

    before = learned()
    for file in table.file[:12]:
        Image.open(tmp_path / "data" / file).point(lambda v: 255 - v).save(tmp_path / "data" / file)
    np.testing.assert_equal(learned(), before)


def twice(folder, count, told):
    """Two shots of each plant, which share nothing but their colour. The labels mean nothing."""
    rng, rows = np.random.default_rng(0), []
    folder.mkdir()
    for plant in range(count):
        colour = rng.uniform(60, 200, 3)
        for shot in range(2):
            pixels = rng.normal(colour, 12, (32, 32, 3)).clip(0, 255).astype("uint8")
            Image.fromarray(pixels).save(folder / f"{plant}-{shot}.png")
            rows.append({"file": f"{plant}-{shot}.png", "label": "ab"[plant % 2], "group": plant})
    table = pd.DataFrame(rows)
    table.drop(columns=[] if told else "group").to_csv(folder / "labels.csv", index=False)
    return folder


@pytest.mark.parametrize("told", [False, True])
def test_without_groups_any_study_shows_the_score_with_look_alikes_together(tmp_path, told):
    settings = REMEMBERS | {"cv.repeats": 1}
    out = pb.run(
        "factors", twice(tmp_path / "data", 70, told), tmp_path / "out", settings=settings
    ).out
    assert ("No groups were given" in (out / "report.html").read_text()) != told
    assert {"background", "acquisition"} < set(pd.read_csv(out / "verdicts.csv").check)
    scores = metrics_of(out)["remembers"]
    if told:
        assert "look_alike_balanced_accuracy" not in scores
    else:
        assert scores["balanced_accuracy_low"] > 0.7 > scores["look_alike_balanced_accuracy"]
        assert "rests partly on near twins" in (out / "report.html").read_text()
        verdict = pd.read_csv(out / "verdicts.csv").set_index("check").loc["beats_chance"]
        assert (verdict.verdict, "`group` column" in verdict.summary) == ("unknown", True)


def test_without_groups_a_real_difference_still_beats_chance(tmp_path):
    data = twice(tmp_path / "data", 70, told=False)
    table = pd.read_csv(data / "labels.csv")
    red = np.array([np.mean(np.array(Image.open(data / file))[..., 0]) for file in table.file])
    table.assign(label=np.where(red > 130, "red", "dull")).to_csv(data / "labels.csv", index=False)
    out = pb.run("factors", data, tmp_path / "out", settings=REMEMBERS | {"cv.repeats": 1}).out
    assert "look_alike_balanced_accuracy" in metrics_of(out)["remembers"]
    verdict = pd.read_csv(out / "verdicts.csv").set_index("check").loc["beats_chance"]
    assert (verdict.verdict, "kept together it has" in verdict.summary) == ("yes", True)


@pytest.mark.parametrize(
    ("refitted", "is_doubted"),
    [
        ({"like": (0.9, 0.5)}, True),
        ({"like": (0.9, 0.5), "useless": (0.5, 0.5)}, True),
        ({"like": (0.9, 0.5), "sound": (0.9, 0.88)}, False),
        ({"weak": (0.63, 0.52)}, False),
        ({"unchanged": (0.8, 0.9)}, False),
    ],
)
def test_a_model_that_was_not_refitted_is_judged_by_its_like(refitted, is_doubted):
    """`refitted` has each one's score before and after look-alikes are kept together."""
    scores, metric = refitted | {"other": (0.95, None)}, look_alikes.METRIC
    lows = {0.88: 0.83}
    found = {
        name: look_alikes.Together(measures={metric: after, f"{metric}_low": lows.get(after, 0.45)})
        for name, (_, after) in refitted.items()
    }

    def outcomes(protocol, model, balanced):
        return simulated(np.random.default_rng(0), [1] * 400, scores[model][0])

    data = SimpleNamespace(of=lambda *_: found, outcomes=outcomes, title=str)
    assert bool(look_alikes.doubt(data, "strict", "other")) == is_doubted


def test_look_alikes_take_no_small_class_away(tmp_path):
    table = pd.read_csv(twice(tmp_path / "data", 12, told=True) / "labels.csv")
    table.assign(label=table.pop("group")).to_csv(tmp_path / "data/labels.csv", index=False)
    out = pb.run("species", tmp_path / "data", tmp_path / "out", settings=REMEMBERS).out
    assert "The classes are too small to tell" in (out / "report.html").read_text()


def test_a_rare_class_is_named_though_it_is_seldom_the_most_probable(tmp_path):
    rng, label = np.random.default_rng(0), np.where(np.arange(400) % 12, "common", "rare")
    for number, name in enumerate(label):
        (tmp_path / "data" / name).mkdir(parents=True, exist_ok=True)
        green = rng.normal(120 + 18 * (name == "rare"), 12)
        pixels = rng.normal((60, green, 60), 2, (8, 8, 3)).astype("uint8")
        Image.fromarray(pixels).save(tmp_path / "data" / name / f"{number}.png")
    trials = {"svm.random_trials": 10, "svm.guided_trials": 10}
    settings = SETTINGS | PIXEL_MODELS | trials | {"models": ["colours", "pca"]}
    out = pb.run("factors", tmp_path / "data", tmp_path / "out", settings=settings).out
    for model, rows in pd.read_csv(out / "predictions.csv").groupby("model"):
        assert metrics_of(out)[model, "balanced_accuracy"] > 0.62
        assert rows.p_rare.mean() == pytest.approx(1 / 12, abs=0.03)


def test_predict_flags_what_is_unlike_the_training_images(leaves, field, tmp_path):
    out = pb.run(
        "factors", leaves, tmp_path / "out", settings=PIXEL_MODELS | {"models": ["pca"]}
    ).out
    Image.new("RGB", (64, 64), "white").save(tmp_path / "blank.png")
    strangers = pb.predict(out, [tmp_path / "blank.png", field / "images"], maps=False)
    new = pb.predict(out, write_leaves(tmp_path / "new", seed=1) / "images", maps=False)
    assert strangers.unknown.all()
    assert new.unknown.mean() <= 0.07


def test_shuffled_labels_keep_a_group_together(leaves, tmp_path):
    settings = PIXEL_MODELS | {"models": ["majority"], "shuffle_labels": True}
    rows = pd.read_csv(
        pb.run("factors", leaves, tmp_path, settings=settings).out / "predictions.csv"
    )
    assert rows.groupby("group").label.nunique().max() == 1
    assert (rows.label != pb.load_dataset(leaves).labels[rows.image]).mean() > 0.4


def giveaway(x, label, group, test=None, seed=0):
    own = None if test is None else Split(train=~test, test=test)
    return Permutations(499, 0.01, seed, own).test(x, label >= 0, Truth(label, group))


@pytest.mark.parametrize("tested_classes", [10, 9])
def test_on_its_own_split_noise_gives_nothing_away_and_a_cue_does(tested_classes):
    group = np.repeat(np.arange(50), 4)
    label, test = group % 10, group < tested_classes
    noise = np.random.default_rng(0).normal(size=(20, 200, 10))
    found = [giveaway(x, label, group, test, seed) for seed, x in enumerate(noise)]
    assert sum(each.answer == "yes" for each in found) <= 1
    assert all(np.isfinite(each.shuffled).all() for each in found)
    assert giveaway(noise[0] + 5 * np.eye(10)[label], label, group, test).answer == "yes"


def test_classes_that_were_never_both_learned_and_tested_give_no_no():
    group = np.repeat(np.arange(32), 10)
    label, rng = group % 30, np.random.default_rng(0)
    own_cloth = rng.normal(size=(32, 10))[group] + rng.normal(0, 0.1, (320, 10))
    assert giveaway(own_cloth, label, group).answer != "no"
    assert giveaway(own_cloth, label, group, test=group == 0).answer == "unknown"


def cue_verdict(count=200, files=None, sides=None, **changes):
    """Of measured cues. Each of `changes` is added in the second class, or image by image."""
    rng, index = np.random.default_rng(0), np.arange(count)
    label, found = index % 2, {}
    for name in ("sharpness", "plant_sharpness", "backdrop_sharpness"):
        found[name] = rng.normal(0, 0.1, count)
    for name in ("noise", "plant_noise"):
        found[name] = rng.normal(2, 1e-4, count)
    for name in ("light", "plant_light"):
        found[name] = rng.normal(0, 1e-5, (count, 3))
    for name, change in changes.items():
        found[name] = (found[name].T + (change if np.ndim(change) else change * label)).T
    of_files = {} if sides is None else {"size": np.column_stack([sides, sides])}
    cues = made_up_cues(count, file=index if files is None else files, **found | of_files)
    return cue_test([cues], Truth(label, index), Permutations(199, 0.01, 0))


@pytest.mark.parametrize(("change", "tells"), [(0.001, False), (1, True)])
def test_before_an_unchanging_rig_only_noise_that_a_camera_could_show_tells(change, tells):
    assert cue_verdict(noise=change, plant_noise=change).telling[:1] == ["noise"] * tells


@pytest.mark.parametrize(("backdrop", "answer"), [(0, "unknown"), (0.5, "yes"), (np.nan, "yes")])
def test_sharper_plants_count_unless_their_backdrop_shows_no_change(backdrop, answer):
    changes = {"sharpness": 0.5, "plant_sharpness": 0.5, "backdrop_sharpness": backdrop}
    assert cue_verdict(**changes).answer == answer


@pytest.mark.parametrize(("change", "answer"), [(0.15, "unknown"), (0.25, "yes")])
def test_before_a_blank_backdrop_only_more_blur_than_plants_could_mimic_tells(change, answer):
    changes = {"sharpness": change, "plant_sharpness": change, "backdrop_sharpness": np.nan}
    found = cue_verdict(1000, **changes)
    assert (found.answer, found.doubtful) == (answer, ["sharpness"] * (answer == "unknown"))


def test_a_blur_is_found_though_its_halo_makes_a_blank_backdrop_seem_real():
    halo = np.where(np.arange(200) % 2, -0.3, np.nan)
    assert (
        cue_verdict(sharpness=-0.3, plant_sharpness=-0.3, backdrop_sharpness=halo).answer == "yes"
    )


@pytest.mark.parametrize("on_the_plant", [False, True])
def test_light_that_changes_with_each_of_many_sessions_gets_no_no(on_the_plant):
    session = 2 * (np.arange(400) // 20) + np.arange(400) % 2  # the classes take turns
    light = 0.1 * session
    found = cue_verdict(400, light=light, plant_light=on_the_plant * light)
    assert found.answer == ("yes" if on_the_plant else "unknown")
    assert found.accuracies["exposure and white balance"] > 0.9


@pytest.mark.parametrize(("are_mixed", "answer"), [(True, "unknown"), (False, "yes")])
def test_light_that_differs_within_a_photograph_is_not_the_cameras(are_mixed, answer):
    files = np.arange(200) // 4 if are_mixed else 2 * (np.arange(200) // 8) + np.arange(200) % 2
    assert cue_verdict(files=files, light=0.2, plant_light=0.2).answer == answer


def test_a_spread_of_sharpness_is_not_borne_out_by_plants_that_merely_differ():
    spread = np.arange(200) % 2 * np.resize([1, 1, -1, -1], 200) + 0.01 * (np.arange(200) % 2)
    found = cue_verdict(sharpness=spread, plant_sharpness=0.5, backdrop_sharpness=0.5)
    assert (found.answer, found.doubtful) == ("unknown", ["sharpness"])


@pytest.mark.parametrize(("shift", "answer"), [(0, "unknown"), (3, "yes")])
@pytest.mark.parametrize("on_its_own_split", [False, True])
def test_a_yes_must_hold_with_look_alikes_kept_together(shift, answer, on_its_own_split):
    rng, plant = np.random.default_rng(0), np.arange(160) // 4
    label = plant % 2
    x = rng.normal(size=(40, 5))[plant] + rng.normal(0, 0.05, (160, 5)) + shift * label[:, None]
    test = (np.arange(160) % 4 < 2) & (plant < 30)
    permutations = Permutations(
        199, 0.01, 0, Split(~test, test) if on_its_own_split else None, plant
    )
    found = permutations.test(x, label >= 0, Truth(label, np.arange(160)))
    assert (found.p, found.answer) == (0.005, answer)


@pytest.mark.parametrize(("tint", "answer"), [(0, "unknown"), (15, "yes")])
def test_images_cropped_to_their_leaves_tell_only_if_the_paper_differs(tmp_path, tint, answer):
    rng, rows = np.random.default_rng(0), []
    for number in range(160):
        label = number % 2
        height = width = rng.integers(160, 260) if label else rng.integers(60, 100)
        leaf = np.hypot(*np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))) < 0.7
        image = np.where(leaf[..., None], (50, 130, 40), (200, 200, 200 - tint * label))
        Image.fromarray(np.uint8(rng.normal(image, 6))).save(tmp_path / f"{number}.png")
        rows.append({"file": f"{number}.png", "label": "ab"[label], "group": number})
    pd.DataFrame(rows).to_csv(tmp_path / "labels.csv", index=False)
    settings = PIXEL_MODELS | {"models": ["majority"], "check_data": True}
    out = pb.run("factors", tmp_path, tmp_path / "out", settings=settings, workers=1).out
    found = pd.read_csv(out / "verdicts.csv").set_index("check")
    assert (found.verdict["background"], found.verdict["acquisition"]) == (answer, "unknown")
    assert ("sizes explain it" in found.summary["background"]) == (tint == 0)


def test_the_banding_of_a_smooth_backdrop_is_not_noise():
    banding = 0.22 + 0.04 * (np.arange(200) % 2) - 2  # in place of the usual 2 levels
    assert cue_verdict(noise=banding, plant_noise=0.5).answer != "yes"


@pytest.mark.parametrize("cloth", [0.02, 0.02 * np.resize([1, 1, -1, -1], 200)[:, None]])
def test_an_unsteady_exposure_does_not_bear_out_a_cloth(cloth):
    exposure = np.random.default_rng(1).normal(0, 0.2, (200, 1))
    light = exposure + np.arange(200)[:, None] % 2 * cloth * [1, 0, -1]
    assert cue_verdict(light=light.T, plant_light=exposure.T).answer != "yes"


@pytest.mark.parametrize(("sizes", "answer"), [(120, "unknown"), (2, "yes")])
def test_many_crops_do_not_pass_for_a_cameras_sizes(sizes, answer):
    sides = 100 + np.random.default_rng(0).integers(sizes, size=1200) + 80 * (np.arange(1200) % 2)
    assert cue_verdict(1200, sides=sides).answer == answer


def background_verdict(x, gaps, size, label, permutations):
    index = np.arange(len(label))
    shards = [[Shard(index=index, values=values)] for values in (x, gaps, size)]
    return shortcut_test(*shards, Truth(label, index), permutations).answer


def test_gaps_that_may_tell_deny_a_no_though_look_alikes_could_explain_them():
    rng, plant = np.random.default_rng(0), np.arange(600) // 6
    x, size, permutations = (
        rng.normal(size=(600, 52)),
        np.ones((600, 2)),
        (199, 0.01, 0, None, plant),
    )
    for gaps, answer in [(rng.normal(size=(100, 6))[plant], "unknown"), (x[:, :6], "no")]:
        assert background_verdict(x, gaps, size, plant % 2, Permutations(*permutations)) == answer


@pytest.mark.parametrize(("tag", "answer"), [(0, "unknown"), (8, "yes")])
def test_among_crops_of_many_sizes_a_tag_tells_and_the_grain_does_not(tag, answer):
    rng, label = np.random.default_rng(0), np.arange(300) % 2
    side = rng.uniform(60, 200, 300) + 70 * label
    x = rng.normal(size=(300, 52)) * 200 / side[:, None]
    x[:, 16:20] += 500 / side[:, None] + tag * label[:, None]  # the highest quantile
    size = np.column_stack([side, side])
    assert background_verdict(x, x, size, label, Permutations(199, 0.01, 0)) == answer
