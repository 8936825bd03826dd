"""Whole commands, from the shell and from Python. A cold run starts from an empty folder."""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from plantbench.bench.case import Case, Implementation, Trial, Work, shell

SMALL = {
    "look_with": "colour",
    "cv.folds": 3,
    "cv.repeats": 1,
    "images.size": 32,
    "svm.random_trials": 4,
    "svm.guided_trials": 2,
}
FACTORS = SMALL | {
    "models": ["gplvm", "pca", "majority"],
    "gplvm.inducing": [20],
    "gplvm.dimensions": [10],
    "pca.components": 20,
}
AUDIT = SMALL | {
    "models": ["pca"],
    "pca.components": 20,
    "planted.rates": [1.0],
    "planted.artefacts": ["tag"],
}
SETTINGS = {"factors": FACTORS, "audit": AUDIT}


def _field(trial: Trial, count: int) -> Path:
    from plantbench.data.synthetic import write_field

    folder = trial.scratch / f"field-{count}"
    return folder if folder.exists() else write_field(folder, plots=count // 8)


def _run(study: str, data: Path, out: Path) -> None:
    options = [f"--set={key}={json.dumps(value)}" for key, value in SETTINGS[study].items()]
    shell("run", study, "--data", data, "--out", out, "--workers", 1, *options)


def _run_in_python(study: str, data: Path, out: Path) -> None:
    from plantbench import run

    run(study, data, out, settings=SETTINGS[study], workers=1)


def _finished(trial: Trial) -> tuple[Path, Path]:
    data, out = _field(trial, 160), trial.scratch / "finished"
    if not out.exists():
        _run("factors", data, out)
    return data, out


def _cold(run: Callable[[str, Path, Path], None], study: str) -> Implementation:
    def prepare(trial: Trial) -> Work:
        _finished(trial)  # which compiles what numba caches
        data = _field(trial, trial.size)
        return lambda: run(study, data, Path(tempfile.mkdtemp(dir=trial.scratch)))

    return Implementation(prepare, warm_up=False)


def _again(run: Callable[[str, Path, Path], None]) -> Implementation:
    return Implementation(lambda trial: partial(run, "factors", *_finished(trial)))


def _predicting(call: Callable[[Path, Path], Any]) -> Implementation:
    return Implementation(
        lambda trial: partial(call, _finished(trial)[1], _field(trial, trial.size) / "images")
    )


def _predict_in_python(out: Path, images: Path) -> int:
    from plantbench import predict

    return len(predict(out, images, model="gplvm"))


def _command(
    name: str, about: str, arguments: Callable[[Trial], list], limit: float | None = None
) -> Case:
    ours = {
        "command": Implementation(lambda trial: partial(shell, *arguments(trial)), warm_up=False)
    }
    return Case(name, about, "runs", (1,), ours, limit=limit)


CASES = [
    _command("startup.help", "plantbench --help", lambda _: ["--help"], limit=0.5),
    _command("startup.status", "plantbench status", lambda trial: ["status", _finished(trial)[1]]),
    Case(
        "startup.rerun",
        "A run with everything stored",
        "runs",
        (1,),
        {"command": _again(_run), "python": _again(_run_in_python)},
        limit=5,
    ),
    _command("report", "plantbench report", lambda trial: ["report", _finished(trial)[1]]),
    Case(
        "run",
        "A cold factors study, without networks",
        "images",
        (160, 640),
        {"command": _cold(_run, "factors")},
    ),
    Case(
        "audit.run",
        "A cold audit of PCA",
        "images",
        (160,),
        {"python": _cold(_run_in_python, "audit")},
    ),
    Case(
        "predict",
        "Labels and maps from a GP-LVM that is already refitted",
        "images",
        (8, 80),
        {
            "command": _predicting(
                lambda out, images: shell("predict", out, images, "--model", "gplvm")
            ),
            "python": _predicting(_predict_in_python),
        },
    ),
]
