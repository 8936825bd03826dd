"""plantbench touches only its own files, loses no result, and reads none of its output as data."""

import errno
import json
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import PIXEL_MODELS, QUICK, Faults, cli, command, result, set_options, stored_files

import plantbench as pb
from plantbench.commands.report import report
from plantbench.engine import patience
from plantbench.plumbing.outputs import REPORT

SMALL = PIXEL_MODELS | {"models": ["pca", "majority"], "images.colour": "rgb"}
TINY = QUICK | {"models": ["majority"], "cv.repeats": 1, "cv.folds": 2}


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def photos(leaves, tmp_path_factory):
    """A folder for each class, of 12-bit images."""
    root, data = tmp_path_factory.mktemp("photos"), pb.load_dataset(leaves)
    for i in range(0, len(data), 2):
        (home := root / data.labels[i]).mkdir(exist_ok=True)
        (home / f"{i}.png").write_bytes(
            imagecodecs.png_encode(data.images[i].astype("uint16") * 16)
        )
    return root


@pytest.fixture(scope="module")
def done(photos, tmp_path_factory):
    return pb.run("factors", photos, tmp_path_factory.mktemp("out"), settings=SMALL, workers=1).out


@pytest.fixture
def out(done, tmp_path):
    return shutil.copytree(done, tmp_path / "out")


@pytest.mark.parametrize(
    ("arguments", "mine"),
    [
        (["run", "factors", "--data", "DATA"], "store/keys-to-species/key.txt"),
        (["run", "factors", "--data", "DATA"], "methods.txt"),
        (["run", "demo"], "synthetic-field/labels.csv"),
        (["inspect", "DATA"], "inspection.html"),
        (["inspect", "DATA"], "tables/classes.csv"),
        (["bench", "store"], "timings.csv"),
        (["parity"], "parity.csv"),
    ],
)
def test_no_command_writes_over_a_users_file(photos, tmp_path, arguments, mine):
    (tmp_path / mine).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / mine).write_text("mine")
    before = contents(tmp_path)
    refused = cli(*(photos if each == "DATA" else each for each in arguments), "--out", tmp_path)
    assert (refused.returncode, "would be overwritten" in refused.stderr) == (2, True)
    assert contents(tmp_path) == before


def test_a_report_outlives_its_store(out):
    before = [(out / name).read_text() for name in ("metrics.csv", "predictions.csv")]
    for file in out.glob("store/*.zip"):
        file.unlink()
    (out / "report.html").unlink()
    assert cli("report", out).returncode == 0
    assert [(out / name).read_text() for name in ("metrics.csv", "predictions.csv")] == before
    assert "This report is partial" not in (out / "report.html").read_text()
    assert not (out / "earlier").exists()


def test_fewer_results_and_a_users_edits_move_the_report_aside(out, done, photos):
    (out / "figures/mine.png").write_text("mine")
    pb.run("factors", photos, out, settings=SMALL | {"models": ["majority"]})
    assert (out / "earlier/1/metrics.csv").read_text() == (done / "metrics.csv").read_text()
    assert ",pca," not in (out / "metrics.csv").read_text()
    pb.run("factors", photos, out, settings=SMALL)
    assert not (out / "earlier/2").exists()
    (out / "methods.txt").write_text("As I put it.")
    cli("report", out)
    assert (out / "earlier/2/methods.txt").read_text() == "As I put it."
    assert (out / "figures/mine.png").read_text() == "mine"


def test_a_mark_cannot_claim_what_is_outside_its_folder(photos, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    (out := tmp_path / "out").mkdir()
    mark = {"files": {"../mine.txt": "", str(tmp_path / "mine.txt"): ""}, "results": []}
    (out / ".plantbench-inspect.json").write_text(json.dumps(mark))
    pb.inspect(photos, out)
    assert (tmp_path / "mine.txt").read_text() == "mine"


def test_other_data_is_refused(out, field):
    before = contents(out)
    with pytest.raises(pb.InputError, match="holds the results of other data"):
        pb.run("factors", field, out, settings=SMALL)
    assert contents(out) == before


def test_output_among_the_data_is_never_data(photos, out, tmp_path):
    data = shutil.copytree(photos, tmp_path / "data")
    pb.run("factors", data, data, settings=TINY, workers=1)
    pb.inspect(data, data)
    pb.inspect(data, data / "kind 00")
    pb.predict(out, data / "kind 01", out=data / "kind 01")
    assert pb.load_dataset(data).samples == pb.load_dataset(photos).samples
    assert len(pb.predict(out, data, maps=False)) == 36
    assert len(pb.predict(out, list(data.glob("kind 01/*")), maps=False)) == 12
    assert "Read as one folder for each class." in (data / "report.html").read_text()


def test_predict_scales_as_the_training_did_and_names_what_it_cannot_read(out, photos, tmp_path):
    dark = pb.load_dataset(photos).images[0] // 4
    (new := tmp_path / "new").mkdir()
    (new / "deep.png").write_bytes(imagecodecs.png_encode(dark.astype("uint16") * 16))
    Image.fromarray(dark).save(new / "plain.png")
    first, second = pb.predict(out, new, maps=False).filter(like="p_").to_numpy()
    np.testing.assert_allclose(first, second)
    (new / "IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    (new / "IMG_2.CR3").touch()
    (new / "deeper.png").write_bytes(imagecodecs.png_encode(dark.astype("uint16") * 257))
    with pytest.raises(
        pb.InputError, match=r"(?s)IMG_2\.CR3.*IMG_1\.HEIC.*the others have 12 bits"
    ):
        pb.predict(out, new)


def test_the_svms_label_is_its_most_probable_class(done):
    scores = result(done, "protocols/strict/pca/evaluation")
    np.testing.assert_array_equal(scores["predicted"], scores["probability"].argmax(-1))


def test_predict_is_quiet_and_refuses_code_that_the_run_never_scored(photos, tmp_path):
    code = "def f(shape):\n    return lambda b: b[:, ::{}, ::16].reshape(len(b), -1)\n"
    (tmp_path / "lab.py").write_text(code.format(8))
    table = {"factory": "lab:f", "kind": "extractor", "size": 32, "folder": str(tmp_path)}
    settings = TINY | {"models": ["mine"], "model.mine": table, "look_with": "colour"}
    out = pb.run("factors", photos, tmp_path / "out", settings=settings, workers=1).out
    (tmp_path / "lab.py").write_text(code.format(32))
    with pytest.raises(pb.InputError, match="have changed since the run"):
        pb.predict(out, photos, maps=False)
    (tmp_path / "lab.py").write_text(code.format(8))
    pb.predict(out, photos, maps=False)
    said = cli("predict", out, photos / "kind 00/0.png")
    assert (said.returncode, said.stderr) == (0, "")


@pytest.mark.parametrize("number", [errno.ESTALE, errno.EIO])
@pytest.mark.parametrize("lasting", [False, True])
def test_a_file_systems_trouble_deletes_no_result(out, monkeypatch, number, lasting):
    before, metrics, calls = stored_files(out), (out / "metrics.csv").read_text(), []
    original = zipfile.ZipFile.read

    def read(*arguments):
        calls.append(None)
        if lasting or len(calls) % 7 == 0:
            raise OSError(number, "trouble")
        return original(*arguments)

    monkeypatch.setattr(zipfile.ZipFile, "read", read)
    monkeypatch.setattr(patience, "PAUSES", (0, 0, 0))
    if lasting:
        with pytest.raises(OSError, match="trouble"):
            report(out)
    else:
        report(out)
    assert (stored_files(out), (out / "metrics.csv").read_text()) == (before, metrics)
    assert all((out / name).exists() for name in REPORT)
    assert not (out / "earlier").exists()


@pytest.mark.parametrize("moment", [1, 6, 30])
def test_a_report_is_replaced_whole_or_not_at_all(out, monkeypatch, moment):
    before, original, calls = contents(out), Path.replace, []

    def replace(source, target):
        if ".zarr/" in str(source) or source.name.startswith(".plantbench-run."):
            return original(source, target)
        calls.append(source)
        if len(calls) == moment:
            raise KeyboardInterrupt
        return original(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(KeyboardInterrupt):
        report(out)
    del before[Path("store/published")]
    assert contents(out) == before


def test_the_demos_images_are_no_part_of_the_data_around_them(photos, tmp_path):
    data = shutil.copytree(photos, tmp_path / "data")
    assert cli("run", "demo", "--dry-run", cwd=data).returncode == 0
    assert pb.load_dataset(data).samples == pb.load_dataset(photos).samples


def test_predict_finds_the_runs_data_whatever_has_come_into_its_folder(out, photos, tmp_path):
    data = shutil.copytree(photos, tmp_path / "data")
    (data / "test.txt").write_text("kind 00/0.png")
    (data / "labels.xls").touch()
    assert len(pb.predict(out, photos / "kind 00", maps=False, data=data)) == 12


def test_ctrl_c_gives_130_and_says_how_to_resume(photos, tmp_path):
    faults = Faults(tmp_path / "faults")
    faults.arm("hold mid-write", "majority")
    arguments = command("run", "factors", "--data", photos, "--out", tmp_path, *set_options(TINY))
    run = subprocess.Popen(arguments, env=faults.env, stderr=subprocess.PIPE, text=True)
    faults.held()
    run.send_signal(signal.SIGINT)
    assert "the same command resumes" in run.communicate(timeout=60)[1]
    assert run.returncode == 130


def test_a_callers_signal_handlers_stay_and_a_run_works_in_a_thread(photos, tmp_path):
    program = f"""
import signal, threading
handlers = lambda: [signal.getsignal(each) for each in signal.Signals]
before = handlers()
import plantbench as pb
run = lambda: pb.run("factors", {str(photos)!r}, {str(tmp_path)!r}, settings={TINY}, workers=1)
(thread := threading.Thread(target=run)).start()
thread.join()
run(), [getattr(pb, name) for name in pb.__all__]
assert handlers() == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert len(pd.read_csv(tmp_path / "predictions.csv")) == 36
