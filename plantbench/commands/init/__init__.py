"""Files for a user to start from: a job, a cluster, a batch script and a model of their own."""

import json
import re
import shlex
import sys
from importlib.resources import files
from pathlib import Path

from plantbench.errors import InputError

NAMES = ("job.toml", "cluster.toml", "run.sh", "mylab.py")


def write(folder: Path, data: Path | None) -> list[Path]:
    """Only those that aren't there yet. Returns them."""
    values = {
        "@PYTHON@": shlex.quote(sys.executable),
        "@FOLDER@": shlex.quote(str(folder.resolve())),
        "@DATA@": json.dumps(str(data.resolve()) if data else "images", ensure_ascii=False),
    }
    if not (new := [folder / name for name in NAMES if not (folder / name).exists()]):
        raise InputError(f"{folder} already has {', '.join(NAMES)}. Nothing was overwritten.")
    folder.mkdir(parents=True, exist_ok=True)
    for path in new:
        text = files(__package__).joinpath(path.name).read_text("utf-8")
        path.write_text(
            re.sub("|".join(values), lambda mark: values[mark[0]], text), encoding="utf-8"
        )
    return new
