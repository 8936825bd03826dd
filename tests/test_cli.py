import shutil
import subprocess
import sys

import pytest
from PIL import Image
from support import ROOT, cli


def edit_table(old, new):
    return lambda data: (data / "labels.csv").write_text(
        (data / "labels.csv").read_text().replace(old, new)
    )


def box_outside(data):
    (data / "labels.csv").unlink()
    rows = [
        f"images/0{plot}-0.png;{label};{10 * plot};0;20;20" for plot in range(6) for label in (0, 1)
    ]
    (data / "annotation.csv").write_text("\n".join(rows))


def truncate(data):
    path = data / "images/03-1.png"
    path.write_bytes(path.read_bytes()[:2000])


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (
            lambda data: (data / "images/03-1.png").unlink(),
            [],
            "'images/03-1.png', which is missing",
        ),
        (truncate, [], "Can't read the image"),
        (box_outside, [], "x=50, y=0, w=20, h=20 lies outside its photograph"),
        (edit_table("weed", "crop"), [], "one class only"),
        (
            lambda data: Image.new("L", (9, 9)).save(data / "images/03-1.png"),
            [],
            "03-1.png is grey",
        ),
        (None, ["--set", "cv.folds=9"], "8 groups, fewer than the 9 folds"),
        (None, ["--set", "cv.fold=3"], "Did you mean 'cv.folds'?"),
        (None, ["--set", "networks.weights=gone.safetensors"], "no weights file"),
        (None, ["--cluster", "gone.toml"], "there is no gone.toml"),
    ],
)
def test_bad_input_gets_one_line_before_any_work(field, tmp_path, spoil, options, message):
    data = shutil.copytree(field, tmp_path / "data")
    if spoil:
        spoil(data)
    result = cli("run", "factors", "--data", data, "--out", tmp_path / "out", *options)
    assert result.returncode == 2
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_someone_elses_files_are_not_overwritten(field, tmp_path):
    (tmp_path / "figures").mkdir()
    result = cli("run", "factors", "--data", field, "--out", tmp_path)
    assert (result.returncode, "would be overwritten" in result.stderr) == (2, True)


def test_a_dry_run_prints_the_plan_and_the_scripts_and_writes_nothing(field, tmp_path):
    cluster = tmp_path / "site.toml"
    site = (
        (ROOT / "slurm/cluster.toml")
        .read_text()
        .replace("setup = []", 'setup = ["module load cuda"]')
    )
    site = site.replace("\ndirectives = []", '\ndirectives = ["--mem-per-gpu=9G"]')
    cluster.write_text(site.replace("drop_directives = []", 'drop_directives = ["--mem"]'))
    job = ROOT / "jobs/full_sweep.toml"
    plan = cli(
        "run", job, "--data", field, "--out", tmp_path / "out", "--cluster", cluster, "--dry-run"
    ).stdout
    assert ["network", "gpu", "100", "0"] in [line.split()[:4] for line in plan.splitlines()]
    for line in ("#SBATCH --gres=gpu:1", "#SBATCH --mem-per-gpu=9G", "module load cuda"):
        assert line in plan.splitlines()
    assert "--mem=" not in plan
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        (["--help"], {"numpy", "distributed"}),
        (["status", "nowhere"], {"numpy", "distributed"}),
        (
            ["run", "factors", "--data", "DATA", "--dry-run"],
            {"tensorflow", "keras", "GPy", "cupy", "rpy2", "numba"},
        ),
    ],
)
def test_login_node_commands_load_nothing_heavy(field, tmp_path, arguments, absent):
    arguments = [str(field) if each == "DATA" else each for each in arguments]
    python = [sys.executable, "-X", "importtime", "-m", "plantbench", *arguments]
    log = subprocess.run(python, capture_output=True, text=True, cwd=tmp_path).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in loaded
    assert not loaded & absent
