"""A timing run on disk: timings.zarr has every repeat, and timings.csv the medians."""

import os
import platform
import re
import warnings
from contextlib import suppress
from datetime import date
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import xarray as xr

from plantbench.errors import InputError

FORMAT, ARCHIVE = 1, "timings.zarr"
KEY = ["case", "size", "implementation", "device"]
LIBRARIES = (
    "plantbench",
    "numpy",
    "numba",
    "keras",
    "tensorflow",
    "jax",
    "cupy",
    "GPy",
    "torch",
    "captum",
)


def hardware() -> dict[str, str]:
    listing = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    facts = {
        "Processor": (
            f"{named[1] if named else platform.processor()}, {os.cpu_count()} logical cores"
        ),
        "Memory": f"{psutil.virtual_memory().total / 2**30:.0f} GB",
        "System": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "Date": date.today().isoformat(),
    }
    if kernels := os.environ.get("OPENBLAS_CORETYPE"):
        facts["OpenBLAS kernels"] = kernels
    from plantbench.plumbing.devices import gpu_available, gpu_name

    facts["GPU"] = gpu_name() if gpu_available() else "none"
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            facts[library] = version(library)
    return facts


def write(rows: list[dict[str, Any]], notes: list[str], folder: Path) -> None:
    table = pd.DataFrame(rows).astype(dict.fromkeys(["floor", "goal", "limit"], float))
    repeats = pd.DataFrame(table.pop("repeats").tolist()).to_numpy()
    table["seconds"] = np.nanmedian(repeats, axis=1)
    columns = {name: ("timing", column.to_numpy()) for name, column in table.items()}
    about = {"format": FORMAT, "hardware": hardware(), "notes": notes}
    with warnings.catch_warnings(
        action="ignore"
    ):  # that Zarr 3 doesn't specify its metadata's summary
        xr.Dataset(columns | {"repeats": (("timing", "repeat"), repeats)}, attrs=about).to_zarr(
            folder / ARCHIVE, mode="w"
        )
    table[[*KEY, "seconds", "peak_mb"]].to_csv(
        folder / "timings.csv", index=False, float_format="%.4g"
    )


def read(folder: Path) -> pd.DataFrame:
    """A row for each timing, with the `ratio` of the best baseline's time to its own."""
    if not (folder / ARCHIVE).is_dir():
        raise InputError(f"{folder} doesn't hold a timing run.")
    stored = xr.open_dataset(folder / ARCHIVE, engine="zarr").load()
    table = pd.DataFrame(
        {name: each.values.tolist() for name, each in stored.drop_dims("repeat").items()}
    )
    table["fastest"], table["slowest"] = stored.repeats.min("repeat"), stored.repeats.max("repeat")
    baseline = (
        table.seconds.where(~table.ours).groupby([table.case, table["size"]]).transform("min")
    )
    table["ratio"] = baseline / table.seconds
    table.attrs = stored.attrs
    return table
