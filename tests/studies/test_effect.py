"""A setting for a model that runs takes effect, or is an error."""

import re

import pytest
from support import models_of

import plantbench as pb
from plantbench.backends import weights
from plantbench.engine.arguments import Ref, key_of
from plantbench.studies.catalogue import built_in
from plantbench.studies.effect import refuse_idle_settings


@pytest.mark.parametrize(
    ("study", "settings", "message"),
    [
        ("species", {"vgg16.epochs": 3}, "on vgg16, nor on any other .* 'training.epochs'"),
        ("factors", {"training.epochs": 3}, "Did you mean 'vgg16.epochs'"),
        ("stress", {"images.size": 64}, "Did you mean 'training.size'"),
        ("stress", {"networks": {"batch_size": 4}}, "Did you mean 'training.batch_size'"),
        ("stress", {"networks.weights": "imagenet"}, "Did you mean 'training.start'"),
        ("stress", {"models": ["nasnet"], "training.start": "pretrained"}, "on nasnet"),
        ("stress", {"model.m": {"factory": "tiny_models:classifier", "white": 1}}, "model.m.white"),
        (
            "stress",
            {"model.m": {"factory": "tiny_models:extremes", "kind": "extractor", "epochs": 2}},
            "epochs",
        ),
    ],
)
def test_a_setting_that_would_be_ignored_is_an_error(field, tmp_path, study, settings, message):
    with pytest.raises(pb.InputError, match=re.compile(f"(?=.*has no effect).*{message}")):
        pb.run(study, field, tmp_path, settings=settings, dry_run=True)


CHANGES = {
    "images": {"size": 20, "colour": "excess_green", "pad": True},
    "networks": {"size": 96, "batch_size": 3},
    "vgg16": {"epochs": 3, "plain_epochs": 1, "learning_rate": 0.5},
    "cae": {"code_sizes": [3], "runs": 2, "epochs": 3, "decoder_width": 0.5, "learning_rate": 0.5},
    "training": {"size": 64, "epochs": 3, "patience": 3, "batch_size": 3, "learning_rate": 0.5},
    "probe": {"backbone": "dinov2-small", "size": 70},
    "concepts": {"count": 3, "size": 64},
    "pca": {"components": 3},
}
BASE = {"cv.repeats": 1, "cv.folds": 2, "images.colour": "rgb", "cae.runs": 1, "vgg16.epochs": 2}


def fingerprint(task, known):
    """Its key, if every result were as distinct as its task."""

    def ref_of(needed):
        key = fingerprint(needed, known)
        fields = needed.step.returns.__dataclass_fields__
        return Ref(key, {name + end: key for name in fields for end in ("", "_part")})

    if task not in known:
        known[task] = key_of(task, "", ref_of)
    return known[task]


@pytest.mark.parametrize("study", ["factors", "stress"])
def test_whatever_is_accepted_for_a_model_changes_its_fit(field, study):
    """And whatever is refused would not have."""
    data = pb.load_dataset(field)

    def model_and_fit(name, settings):
        model = models_of(study, data, BASE | settings | {"models": [name]})[name]
        return model, fingerprint(model.fit(model.graph.folds()[0]), {})

    changes = [(f"{table}.{k}", v) for table, each in CHANGES.items() for k, v in each.items()]
    for name in built_in().models.keys() - {"background", "majority"}:
        model, before = model_and_fit(name, {})
        concerns = tuple(model.seems_to_follow())
        for key, value in (each for each in changes if each[0].startswith(concerns)):
            model, after = model_and_fit(name, {key: value})
            try:
                refuse_idle_settings([key], [model])
                assert after != before, (name, key)
            except pb.InputError:
                assert after == before, (name, key)


def test_pretrained_weights_are_asked_for_and_keyed_by_their_revision(field, monkeypatch):
    import huggingface_hub

    asked = []
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, revision: None)
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda *_, revision, **__: asked.append(revision) or "a"
    )
    for network in weights.REPOSITORIES:
        weights.locate(network, "imagenet", download=True)
        assert re.fullmatch("[0-9a-f]{40}", asked[-1])
        assert asked[-1] in weights.identity(network, "imagenet")
    model = models_of("audit", pb.load_dataset(field), {})["densenet121"]
    before = fingerprint(model.fit(model.graph.folds()[0]), {})
    monkeypatch.setitem(weights.REVISIONS, "densenet121", "another")
    model = models_of("audit", pb.load_dataset(field), {})["densenet121"]
    assert fingerprint(model.fit(model.graph.folds()[0]), {}) != before
