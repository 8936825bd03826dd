"""Libraries keep their caches in the home folder, which may be read-only on a cluster."""

import atexit
import os
from pathlib import Path

VARIABLES = ("CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "NUMBA_CACHE_DIR", "MPLCONFIGDIR")
PREFIX = "plantbench-caches-"


def move_from_unwritable_home() -> None:
    """To a private folder that lasts as long as this process. Its children inherit that."""
    home = Path(os.environ.get("HOME", "/"))
    unset = [name for name in VARIABLES if name not in os.environ]
    if unset and not (home.is_dir() and os.access(home, os.W_OK)):
        import shutil
        import tempfile

        folder = tempfile.mkdtemp(prefix=PREFIX)
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ.update({name: f"{folder}/{name.lower()}" for name in unset})
