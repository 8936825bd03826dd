import re

import pytest
from support import ROOT, models_of

from plantbench import InputError, load_dataset
from plantbench.backends import weights
from plantbench.core.settings import METHODS, Protocol
from plantbench.engine.clusters.site import Pool, Site, read_site
from plantbench.models.own.settings import OwnSettings
from plantbench.plumbing.strict_settings import known_keys
from plantbench.studies.catalogue import built_in
from plantbench.studies.job import load_job, parse_overrides, stored_job


def test_later_layers_win_and_paths_are_the_job_files(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text(
        'study = "factors"\ndata = "here"\ncv = {repeats = 7, folds = 4}\nvgg16.epochs = 99'
    )
    job = load_job(str(file), True, parse_overrides(["vgg16.epochs=3", "images.colour=rgb"]))
    assert (job.settings.cv.repeats, job.settings.cv.folds, job.settings.vgg16.epochs) == (1, 4, 3)
    assert (job.settings.images.colour, job.data) == ("rgb", [tmp_path / "here"])


def test_the_full_sweep_uses_r_for_the_paper_alone_unless_the_engine_is_set():
    def engines(overrides):
        settings = load_job(str(ROOT / "jobs/full_sweep.toml"), False, overrides).settings
        assert len(settings.chosen_protocols["paper"].leaks()) == 4
        return {name: protocol.language for name, protocol in settings.chosen_protocols.items()}

    assert engines({}) == {"strict": "python", "paper": "r"}
    assert engines({"engine": "python"}) == {"strict": "python", "paper": "python"}


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("cv.repets=2", "Unknown setting 'cv.repets'. Did you mean 'cv.repeats'?"),
        ("vgg.epochs=2", "Did you mean 'vgg16.epochs'?"),
        ("folds=2", "Did you mean 'cv.folds'?"),
        ("protocol.mine.tune_on_tst=true", "Did you mean 'protocol.mine.tune_on_test'?"),
        ("cv.folds=1", "Bad value 1 for 'cv.folds'"),
        ("cv.repeats=true", "Bad value True for 'cv.repeats'"),
        ('models=["gplvn"]', "no model 'gplvn'. Did you mean 'gplvm'?"),
        ("models=[pca]", "Can't read --set"),
        ("protocol.strict.tune_on_test=true", "only the engine of 'strict' can be set"),
        ("explain.method=gradcam", "no method 'gradcam'. Did you mean 'grad_cam'?"),
        ("model.pca.factory=lab:build", "'pca' is a built-in model"),
        ("model.mine.file=a.keras", "white = 1 or white = 255"),
        ("model.mine.size=32", "needs one of factory"),
        ("audit.permutations=9", "too few"),
        ("networks.width=0.5", 'needs networks.weights = "random"'),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_job("factors", False, parse_overrides([assignment]))


def test_the_last_epochs_can_go_without_augmentation(field):
    settings = {"vgg16.epochs": 3, "vgg16.plain_epochs": 1}
    feed = models_of("factors", load_dataset(field), settings)["vgg16"].feed
    assert [each == feed.plain for each in feed.epochs] == [False, False, True]


@pytest.mark.parametrize(("start", "encodes"), [("random", False), ("pretrained", True)])
def test_no_time_is_expected_for_a_trunk_that_isnt_there(field, monkeypatch, start, encodes):
    """Or those tasks' speed would make the time left seem ten times shorter."""
    monkeypatch.setattr(weights, "identity", lambda *_: "")
    settings = {"training.start": start, "models": ["densenet121"]}
    model = models_of("factors", load_dataset(field), settings)["densenet121"]
    assert (model.encoded(pose=0)[0].seconds > 1) == encodes


def test_the_settings_know_every_attribution_method():
    from plantbench.explain.attribution import methods

    assert tuple(methods.METHODS) == METHODS


def test_a_runs_stored_settings_give_its_job_again():
    job = load_job(str(ROOT / "jobs/full_sweep.toml"), False, {"models": ["pca"]})
    stored = {"study": "factors", "settings": job.settings.model_dump(mode="json")}
    assert stored_job(stored, ROOT).settings.chosen_protocols == job.settings.chosen_protocols


def test_the_shipped_files_load():
    assert all(load_job(str(file), False, {}).data for file in ROOT.glob("jobs/*.toml"))
    assert [set(read_site(file).pools) for file in ROOT.glob("slurm/*.toml")] == [
        {"cpu", "gpu"}
    ] * 2


@pytest.mark.parametrize(
    ("model", "page"),
    [
        (built_in().settings, "settings"),
        (OwnSettings, "own-models"),
        (Protocol, "settings"),
        (Site, "clusters"),
        (Pool, "clusters"),
    ],
)
def test_every_setting_is_documented(model, page):
    keys, text = known_keys(model, {}), (ROOT / f"docs/{page}.md").read_text()
    leaves = [k for k in keys if not any(other.startswith(k + ".") for other in keys)]
    assert [k for k in leaves if f"`{k}" not in text and not k.startswith(("cpu.", "gpu."))] == []
