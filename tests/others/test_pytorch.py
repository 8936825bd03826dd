"""PyTorch, timm and ONNX models, with the real libraries."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import QUICK, ROOT, TINY_NETWORK, Interrupted, Interrupting, metrics_of, need

import plantbench as pb
from plantbench.data.batches import shuffled
from plantbench.plumbing.checkpoint import NO_CHECKPOINT
from plantbench.studies.job import load_job
from plantbench.studies.plan import Plan

pytestmark = [pytest.mark.torch, pytest.mark.usefixtures("undrawn", "installed")]
with_exports = pytest.mark.xdist_group("exports")
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
FILES = ("fixed.onnx", "last.onnx", "named.onnx", "ultralytics.onnx", "fixed.pt2", "last.pt2")
BACKBONE = "resnet18.a1_in1k"


@pytest.fixture(scope="session")
def installed():
    need(find_spec("timm") and find_spec("onnxruntime"), "`make torch` hasn't been run")


@pytest.fixture(scope="session")
def exports(installed, leaves, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    script = shutil.copy(ROOT / "tests/torch_models.py", folder / "lab.py")
    subprocess.run([sys.executable, script, leaves, folder], check=True)
    return folder


def model_of(data, study="audit", **table):
    job = load_job(study, True, {"models": ["mine"], "model.mine": table})
    return Plan(job, {"data": pb.load_dataset(data)}).experiments["data"].models["mine"]


@with_exports
def test_every_export_gives_pytorchs_own_probabilities_and_the_same_verdicts(
    exports, leaves, tmp_path
):
    tables = {name.replace(".", "_"): {"file": str(exports / name)} for name in FILES}
    tables["function"] = {"predict": "lab:predict", "size": 32, "folder": str(exports)}
    settings = {"model": {name: table | IMAGENET for name, table in tables.items()}}
    settings |= {"models": list(tables), "cv.folds": 2, "look_with": "colour"}
    settings |= {"planted.artefacts": [], "audit.ranked": 24}
    run = pb.run("audit", leaves, tmp_path, settings=settings)

    rows, expected = pd.read_csv(tmp_path / "predictions.csv"), np.load(exports / "expected.npz")
    for name in tables:
        own = rows[rows.model == name].sort_values("image").filter(regex="^p_")
        np.testing.assert_allclose(own, expected["own"], atol=1e-4)
    verdicts = pd.read_csv(tmp_path / "verdicts.csv").dropna(subset="model")
    answers = verdicts[verdicts.model.isin(tables)].pivot(index="check", columns="model").verdict
    assert answers.nunique(axis=1, dropna=False).eq(1).all()
    assert answers.function["beats_chance"] == "yes" and "uses_background" in answers.index
    methods = (tmp_path / "methods.txt").read_text()
    assert "fixed_onnx were made by occlusion" in methods
    assert "fixed_pt2 were made by SmoothGrad" in methods
    assert metrics_of(tmp_path)["fixed_pt2", "weights"] == 1459
    assert "1,459" in run.report.read_text()

    for number, image in enumerate(expected["wide"]):
        Image.fromarray(image).save(tmp_path / f"wide{number}.png")
    table = pb.predict(tmp_path, sorted(tmp_path.glob("wide*")), "ultralytics_onnx")
    np.testing.assert_allclose(table.filter(regex="^p_"), expected["of_wide"], atol=1e-4)


@with_exports
def test_an_export_is_explained_like_its_module_whatever_it_ends_in(exports, leaves):
    images, found = np.array(pb.load_dataset(leaves).images[::24]), []
    for name in ("fixed.pt2", "last.pt2"):
        predictor = model_of(leaves, file=str(exports / name), **IMAGENET).predictor(None)
        inputs, targets = np.array(list(map(predictor.prepare, images))), np.arange(3)
        methods = {"integrated_gradients": {}, "grad_cam": {}}
        found.append([predictor.signed_maps(inputs, targets, *each) for each in methods.items()])
        logits = predictor.logits(np.concatenate([inputs, 0 * inputs[:1]]))
        rise = np.diag(logits[:3] - logits[3])
        np.testing.assert_allclose(found[-1][0].sum(axis=(1, 2)), rise, rtol=0.011)
        with predictor.randomised(0):
            assert np.abs(predictor.logits(inputs) - logits[:3]).max() > 0.5
        np.testing.assert_allclose(predictor.logits(inputs), logits[:3], atol=1e-5)
    assert np.max(found[0][1]) > 0
    np.testing.assert_allclose(*found, atol=1e-4)


@with_exports
def test_captums_maps_agree_with_ours_on_the_same_weights(exports):
    import keras
    from keras import layers

    images = np.random.default_rng(0).normal(size=(3, 32, 32, 3)).astype("float32")
    np.save(exports / "images.npy", images)
    subprocess.run([sys.executable, exports / "lab.py", exports], check=True)
    theirs = np.load(exports / "maps.npz")
    model = keras.Sequential([keras.Input((32, 32, 3)), layers.Conv2D(8, 3, padding="same")])
    for layer in [
        *[layers.BatchNormalization(epsilon=1e-5), layers.ReLU(), layers.AveragePooling2D(2)],
        layers.Conv2D(16, 3, padding="same", activation="relu"),
        *[layers.GlobalAveragePooling2D(), layers.Dense(3)],
    ]:
        model.add(layer)
    weights = [theirs[f"arr_{number}"] for number in range(len(model.weights))]
    model.set_weights([w.transpose(2, 3, 1, 0) if w.ndim == 4 else w.T for w in weights])
    for method, options, tolerance in [
        ("integrated_gradients", {"steps": 512}, 0.01),
        ("grad_cam", {}, 1e-4),
        ("input_x_gradient", {}, 1e-4),
    ]:
        ours = pb.attribute(model, images, method, **options)
        error = np.linalg.norm(ours - theirs[method].transpose(0, 2, 3, 1)) / np.linalg.norm(ours)
        print(method, error)
        assert error < tolerance


@with_exports
def test_faulty_files_are_refused_by_their_cause(exports, leaves, field, tmp_path):
    shutil.copy(exports / "fixed.onnx", tmp_path / "alone.onnx")
    shutil.copy(exports / "weights.pt", tmp_path / "renamed.pt2")
    (tmp_path / "text.onnx").write_text("no network")
    for file, data, message in [
        (tmp_path / "alone.onnx", leaves, r"weights in .*fixed\.onnx\.data, which isn't there"),
        (tmp_path / "renamed.pt2", leaves, "wasn't written by torch.export.save"),
        (tmp_path / "text.onnx", leaves, "Can't read .* as a .onnx file"),
        (exports / "unnamed.onnx", leaves, "Which output"),
        (exports / "training.pt2", leaves, r"Call model\.eval\(\)"),
        (exports / "last.onnx", field, "scores 3 classes, but there are 2"),
    ]:
        with pytest.raises(pb.InputError, match=message):
            model_of(data, file=str(file)).try_out()


@with_exports
def test_a_pickle_inside_an_export_is_never_run(exports, leaves, tmp_path):
    script = f"""
import os, torch
class Marks:
    def __reduce__(self):
        return os.mkdir, ({str(tmp_path / "unpickled")!r},)
torch.save(Marks(), {str(tmp_path / "marks.pt")!r})"""
    subprocess.run([sys.executable, "-c", script], check=True)
    with (
        zipfile.ZipFile(exports / "fixed.pt2") as old,
        zipfile.ZipFile(tmp_path / "x.pt2", "w") as new,
    ):
        for name in old.namelist():
            is_example = "sample_inputs" in name
            new.writestr(
                name, (tmp_path / "marks.pt").read_bytes() if is_example else old.read(name)
            )
    with pytest.raises(pb.InputError):
        model_of(leaves, file=str(tmp_path / "x.pt2")).try_out()
    assert not (tmp_path / "unpickled").exists()


@with_exports
def test_results_follow_the_weights_beside_a_file(exports, leaves, tmp_path):
    for file in exports.glob("fixed.onnx*"):
        shutil.copy(file, tmp_path)
    before = model_of(leaves, file=str(tmp_path / "fixed.onnx")).made_of()
    weights = tmp_path / "fixed.onnx.data"
    weights.write_bytes(bytes(4) + weights.read_bytes()[4:])
    assert model_of(leaves, file=str(tmp_path / "fixed.onnx")).made_of() != before


def test_one_job_trains_and_explains_keras_and_pytorch_models(leaves, tmp_path):
    module = {"factory": "torch_models:classifier", "size": 32}
    tables = {
        "module": module,
        "features": module | {"factory": "torch_models:extractor", "kind": "extractor"},
        "frozen": {"timm": BACKBONE, "kind": "extractor", "size": 64},
        "tuned": {"timm": BACKBONE, "size": 64, "epochs": 6, "learning_rate": 0.003},
    }
    settings = QUICK | TINY_NETWORK | {f"model.{name}": tables[name] for name in tables}
    settings |= {"models": ["tiny", *tables], "cv.test_share": 0.25}
    settings["explain"] = {
        "images": 2,
        "samples": 2,
        "methods": ["lrp_z", "grad_cam", "smoothgrad"],
    }
    out = pb.run("stress", leaves, tmp_path, settings=settings).out
    found = metrics_of(out)
    assert {name: found[name, "accuracy"] for name in tables if found[name, "accuracy"] < 0.8} == {}
    assert ("tiny", "lesion_share.lrp_z") in found and ("tuned", "lesion_share.lrp_z") not in found
    assert ("tuned", "randomised_correlation.grad_cam") in found
    table = pb.predict(out, leaves / "images/02-5.png", "tuned")
    assert table.predicted.tolist() == ["kind 02"]


def test_a_resumed_fit_ends_exactly_like_an_unbroken_one(leaves):
    """Though its factory keeps the module, and its logits start like a sigmoid's outputs."""
    from plantbench.backends.epochs import run_epochs

    trainable = model_of(leaves, factory="torch_models:silent", size=8).trainable
    images = np.random.default_rng(0).integers(256, size=(17, 8, 8, 3), dtype="uint8")

    def fit(seed, checkpoint=NO_CHECKPOINT):
        def pools(epoch):
            return shuffled(images, np.arange(17) % 3, 8, 0, epoch)

        with trainable.learner(seed) as learner:
            run_epochs(learner, pools, 4, checkpoint, anneal=True)
            assert learner.logits(images).any()
            return learner.weights()

    whole, checkpoint = fit(0), Interrupting(after=2)
    with pytest.raises(Interrupted):
        fit(0, checkpoint)
    np.testing.assert_array_equal(fit(0, checkpoint), whole)
    assert not np.array_equal(fit(1), whole)


def test_grad_cam_takes_no_attention_for_a_feature_map():
    script = """
import timm, torch
from plantbench.backends.torch.attribution import Subject, _last_feature_map
grids = {"vit_tiny_patch16_224": 14, "swin_tiny_patch4_window7_224": 56, "convnext_atto": 7}
for name, grid in grids.items():
    model, image = timm.create_model(name).eval(), torch.rand(1, 3, 224, 224)
    seen, layer = [], _last_feature_map(Subject(model, model), image, None)
    layer.register_forward_hook(lambda module, given, output: seen.append(output.shape[2:]))
    model(image)
    assert seen == [(grid, grid)], (name, seen)"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_backbone_gives_timms_own_features(leaves, tmp_path):
    images = np.random.default_rng(0).integers(256, size=(2, 224, 224, 3), dtype="uint8")
    np.save(tmp_path / "images.npy", images)
    script = f"""
import numpy, timm, torch
from PIL import Image
model = timm.create_model({BACKBONE!r}, pretrained=True, num_classes=0).eval()
config = timm.data.resolve_data_config(model=model) | dict(crop_pct=1)
transform = timm.data.create_transform(**config)
images = torch.stack([transform(Image.fromarray(x)) for x in numpy.load("images.npy")])
numpy.save("features.npy", model(images).detach())"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
    extractor = model_of(leaves, timm=BACKBONE, kind="extractor").extractor()
    np.testing.assert_allclose(
        extractor.features(images), np.load(tmp_path / "features.npy"), atol=1e-4
    )
    with pytest.raises(pb.InputError, match="Did you mean 'efficientnet_b0'"):
        model_of(leaves, timm="efficientnetb0").try_out()


def test_the_manual_leads_from_a_timm_checkpoint_to_its_audit(leaves, tmp_path):
    section = (ROOT / "docs/own-models.md").read_text().partition("## From a timm checkpoint")[2]
    python, shell = re.findall(r"```(?:python|sh)\n(.*?)```", section, re.DOTALL)[:2]
    assert len((python + shell).splitlines()) <= 10
    shutil.copytree(leaves, tmp_path / "my-images")
    table = pd.read_csv(leaves / "labels.csv")
    table.groupby("label").head(6).assign(group=range(18)).to_csv(
        tmp_path / "my-images/labels.csv", index=False
    )
    checkpoint = """import timm, torch
torch.save(timm.create_model("resnet18", num_classes=3).state_dict(), "best.pth")"""
    for script in (checkpoint, python):
        subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        ["bash", "-ec", shell], check=True, cwd=tmp_path, env=os.environ | {"PATH": path}
    )
    verdicts = pd.read_csv(tmp_path / "results/runs/audit/verdicts.csv").query("model == 'mine'")
    assert {"beats_chance", "uses_background"} <= set(verdicts.check)
