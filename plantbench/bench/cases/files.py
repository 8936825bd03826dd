"""Reading images, finding copies, and the store."""

from pathlib import Path

import numpy as np
from PIL import Image

from plantbench.bench.case import Case, Implementation, Trial, Work, close, shell

PHOTOGRAPHS, SHAPE = 6, (224, 224)


def _photographs(trial: Trial, width: int, count: int) -> Path:
    """JPEGs with a photograph's mix of coarse and fine detail."""
    folder, rng = trial.scratch / f"{count}-at-{width}", np.random.default_rng(0)
    for number in range(0 if folder.exists() else count):
        (home := folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        layers = (
            Image.fromarray(rng.integers(256, size=(s, s, 3), dtype=np.uint8))
            for s in (12, width // 4)
        )
        coarse, fine = (
            each.resize((width, width * 3 // 4), Image.Resampling.BICUBIC) for each in layers
        )
        Image.blend(coarse, fine, 0.15).save(home / f"{number}.jpg", quality=90)
    return folder


def _load(trial: Trial) -> Work:
    from plantbench import load_dataset
    from plantbench.data.preprocess import framed

    folder = _photographs(trial, trial.size, PHOTOGRAPHS)
    return lambda: np.array(
        [framed(image, SHAPE) for image in load_dataset(folder).reduced().images]
    )


def _load_plainly(trial: Trial) -> Work:
    files = sorted(_photographs(trial, trial.size, PHOTOGRAPHS).glob("*/*"))
    return lambda: np.array([Image.open(file).convert("RGB").resize(SHAPE) for file in files])


def _inspect(trial: Trial) -> Work:
    from plantbench import inspect

    folder = _photographs(trial, 128, trial.size)
    return lambda: inspect(folder, trial.scratch / "inspection").summary


def _inspect_command(trial: Trial) -> Work:
    folder = _photographs(trial, 128, trial.size)
    return lambda: shell("inspect", folder, "--out", trial.scratch / "inspection")


def _features(trial: Trial) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((trial.size, 2**18), dtype=np.float32)


def _store(trial: Trial) -> Work:
    from plantbench.engine.store import Store

    store, values = Store(trial.scratch / "store"), _features(trial)
    return lambda: store.open(store.save("key", {"values": ("row column", values)}, {}).key)[
        "values"
    ][:, :9]


def _store_plainly(trial: Trial) -> Work:
    import zarr

    path, values = trial.scratch / "plain.zarr", _features(trial)

    def work() -> np.ndarray:
        zarr.create_array(path, data=values, overwrite=True)
        return np.asarray(zarr.open_array(path)[...])[:, :9]

    return work


CASES = [
    Case(
        "loading",
        f"{PHOTOGRAPHS} JPEGs, from a folder to 224 px",
        "pixels of width",
        (256, 1024, 4000),
        {"plantbench": Implementation(_load)},
        {"pillow": Implementation(_load_plainly)},
        close(0.02),
    ),
    Case(
        "inspect",
        "Checking images, finding duplicates, and the page",
        "images",
        (200, 2000),
        {
            "python": Implementation(_inspect),
            "command": Implementation(_inspect_command, warm_up=False),
        },
    ),
    Case(
        "store",
        "Writing an array and reading it back; ours also syncs, and checks a hash",
        "MB",
        (1, 64),
        {"plantbench": Implementation(_store)},
        {"zarr": Implementation(_store_plainly)},
        close(0),
    ),
]
