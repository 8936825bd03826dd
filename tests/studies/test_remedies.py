"""Remedies, on generated leaves with a planted cue. `places` is linear, and `remembers` isn't."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import QUICK, ROOT, result, tasks_of

import plantbench as pb

pytestmark = pytest.mark.usefixtures("undrawn")
SETTINGS = QUICK | {
    "models": ["places", "remembers"],
    "remedy": ["places", "remembers"],
    "plugins": [str(ROOT / "tests/plugins/simple_models.py")],
    "cv": {"repeats": 1, "folds": 2},
}
CUES = {
    "none": lambda image, _: image,
    "cloth": lambda image, leaf: np.where(leaf, image, image * [0.4, 0.5, 1]),
    "light": lambda image, _: image * 0.7,
}


def write(folder, cue, shares, count=40, seed=0):
    """The second class's leaves are a little yellower. `shares` of each class have the cue."""
    rng, rows = np.random.default_rng(seed), []
    leaf = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, 32)] * 2))[..., None] < 0.7
    folder.mkdir()
    for label, share in enumerate(shares):
        for number in range(count):
            green = rng.normal((50 + 25 * label, 140, 40), 5)
            image = rng.normal(np.where(leaf, green, rng.normal(190, 2)), 3)
            has_cue = number < share * count
            image = CUES[cue](image, leaf) if has_cue else image
            Image.fromarray(np.uint8(image)).save(folder / f"{label}-{number}.png")
            rows.append({"file": f"{label}-{number}.png", "label": "ab"[label], "cue": has_cue})
    pd.DataFrame(rows).assign(group=range(len(rows))).to_csv(folder / "labels.csv", index=False)
    return folder


def run(tmp_path, cue, shares=(0.05, 0.95), **settings):
    """Tested where the cue has changed sides."""
    data = write(tmp_path / "data", cue, shares)
    test = write(tmp_path / "new", cue, (1, 0), count=20, seed=1)
    out = pb.run(
        "species", data, tmp_path / "out", settings=SETTINGS | settings, test=test, workers=1
    ).out
    scores = pd.read_csv(out / "metrics.csv").query("metric == 'balanced_accuracy'")
    return out, scores.set_index(["protocol", "model"]).value


@pytest.mark.parametrize(("cue", "shares"), [("cloth", (0, 1)), ("light", (0.05, 0.95))])
def test_a_remedy_gives_up_the_cue_and_predict_can_use_it(tmp_path, cue, shares):
    out, scores = run(tmp_path, cue, shares)
    for model in ("places", "remembers"):
        before, after = scores["test_new", model], scores["test_new", f"{model}_remedied"]
        assert after >= 0.9
        assert before <= 0.7
        table = pb.predict(out, tmp_path / "new", f"{model}_remedied", maps=model == "remembers")
        rows = pd.read_csv(out / "predictions.csv").query("protocol == 'test_new'")
        rows = rows[rows.model == f"{model}_remedied"].set_index("file")
        names = [file.rpartition("/")[2] for file in table.file]
        np.testing.assert_allclose(table.p_a, rows.p_a[names], atol=1e-6)
    assert "With the remedy, the balanced accuracy of" in (out / "report.html").read_text()


def test_with_no_shortcut_a_remedy_costs_nothing(tmp_path):
    out, scores = run(tmp_path, "none")
    for protocol in ("strict", "test_new"):
        assert scores[protocol, "remembers_remedied"] == scores[protocol, "remembers"]
        assert scores[protocol, "places_remedied"] >= scores[protocol, "places"] - 0.01
    assert "Nothing was found to remedy in remembers" in (out / "report.html").read_text()


def test_no_test_image_or_label_reaches_a_remedied_fit(tmp_path):
    def learned():
        out = pb.run("species", data, tmp_path / "out", settings=settings, test=test, workers=1).out
        fits = [name.partition("/")[2] for name in tasks_of(out) if name.endswith(ends)]
        fits = [name for name in fits if "tests/" not in name and "/strict/" not in name]
        arrays = {name: result(out, name) for name in fits}
        return {
            name: {field: fit[field] for field in fit.dimensions if field.startswith("state_")}
            for name, fit in arrays.items()
        }

    data = write(tmp_path / "data", "cloth", (0.05, 0.95), count=30)
    test = write(tmp_path / "new", "cloth", (1, 0), count=5, seed=1)
    table = pd.read_csv(data / "labels.csv").assign(site=np.arange(60) // 2 % 2)
    table.to_csv(data / "labels.csv", index=False)
    settings = SETTINGS | {"hold_out": "site"}
    ends = ("test_new/places_remedied/fit", "test_new/remembers/fit")
    before = learned()
    for file in test.glob("*.png"):
        Image.open(file).point(lambda value: 255 - value).save(file)
    pd.read_csv(test / "labels.csv").assign(label="a").to_csv(test / "labels.csv", index=False)
    assert sum(map(bool, before.values())) == 3
    np.testing.assert_equal(learned(), before)

    ends = ("site/places_remedied/repeat0/fold0", "site/remembers/repeat0/fold0")
    before, held = learned(), table.site == 0
    for file in table.file[held]:
        Image.open(data / file).point(lambda value: 255 - value).save(data / file)
    table.loc[held, "label"] = table.label[held].to_numpy()[::-1]
    table.to_csv(data / "labels.csv", index=False)
    assert sum(map(bool, before.values())) == 3
    np.testing.assert_equal(learned(), before)

    table.assign(site=np.arange(60) % 3).to_csv(data / "labels.csv", index=False)
    with pytest.raises(pb.InputError, match="'site' has changed"):
        pb.predict(tmp_path / "out", test, "places_remedied", maps=False)


@pytest.mark.parametrize("cue", ["blur", "noise", "strong noise", "darker"])
def test_evening_out_leaves_no_measure_of_the_cue_or_of_another(cue):
    from plantbench.data import acquisition, artefacts
    from plantbench.remedies.by_removal import Removal

    def measures(image):
        slopes, clear = acquisition.Slopes.of(image), acquisition.clear_of(leaf)
        return {
            "sharpness": [slopes.sharpness(slopes.outline(leaf))],
            "noise": [acquisition.noise(image, clear)],
            "exposure and white balance": acquisition.light(image, clear).tolist(),
        }

    rng, leaf = np.random.default_rng(0), np.hypot(*np.indices((160, 160)) - 80) < 50
    clean = np.uint8(rng.normal(np.where(leaf[..., None], (50, 140, 60), 180), 1))
    marked = artefacts.with_cue(clean, cue.split()[-1], 0)
    if cue == "strong noise":
        marked = acquisition.with_noise(clean, 0, 14, rng)
    name = {"blur": "sharpness", "darker": "exposure and white balance"}.get(cue, "noise")
    removal = Removal(False, {name: measures(marked)[name]})
    first, second = (measures(removal.applied(image, leaf)) for image in (clean, marked))
    assert measures(clean)[name] != pytest.approx(measures(marked)[name], abs=0.2)
    for each, slack in zip(first, (0.03, 0.6, 0.03), strict=True):
        assert first[each] == pytest.approx(second[each], abs=slack)


def test_balancing_over_a_known_site_undoes_a_cue_that_no_view_imitates():
    from plantbench.stats.invariant import Examples, Recipe, fit_invariant

    rng, label = np.random.default_rng(0), np.arange(1000) % 2
    site, flipped = np.where(rng.random(1000) < 0.95, label, 1 - label), 1 - label
    noise = rng.normal(size=(1000, 1, 4))

    def features(site):
        return noise + np.c_[3 * label, 6 * site, np.zeros((1000, 2))][:, None]

    for known, (least, most) in [(site, (0.88, 1)), (0 * site, (0, 0.6))]:
        examples = Examples(features(site), label, known)
        model, _ = fit_invariant(examples, np.arange(1000), 2, 0, [Recipe((0,), 0)], [0])
        assert least <= np.mean(model.logits(features(flipped)[:, 0]).argmax(1) == label) <= most


def test_the_audit_remedies_the_probe_whenever_that_runs():
    from plantbench.studies.job import load_job

    def remedied(study, **settings):
        return [name for name in load_job(study, True, settings).models if "remedied" in name]

    assert remedied("audit") == remedied("audit", models=["probe"]) == ["probe_remedied"]
    assert remedied("audit", models=["pca"]) == remedied("audit", remedy=[]) == []
    assert remedied("species") == []
    assert "pca" in load_job("species", True, {"models": ["pca_remedied"]}).models
    assert remedied("factors", remedy="vgg16") == ["vgg16_remedied"]


def test_many_sites_do_not_make_a_remedy_name_the_commonest_class():
    """Each site has one class, and looks so unlike the others that a new one is hard."""
    from plantbench.core.labels import Truth
    from plantbench.remedies.by_views import InvariantHead

    rng, site = np.random.default_rng(0), np.arange(960) // 20
    label = np.minimum(site % 4, 2)
    x = rng.normal(size=(48, 1, 60))[site] + rng.normal(size=(960, 5, 60))
    head, train = InvariantHead(False, {}, label < 0, site.tolist()), np.arange(960) % 2 == 0

    def share_of_commonest(group):
        state, _ = head.fit_with_choices(x, Truth(label, group), train, 0)
        return np.mean(head.decide(state, x[~train]).predicted == 2)

    assert share_of_commonest(np.arange(960)) < 0.6 < 0.9 < share_of_commonest(site)
