"""The versions of the software that this process has used, for a result's provenance."""

import platform
import sys

_LIBRARIES = "plantbench numpy scipy sklearn numba keras tensorflow jax GPy cupy zarr PIL"
outside_python: dict[str, str] = {}  # whoever starts such a program adds it


def in_use() -> dict[str, str]:
    loaded = {n: sys.modules[n].__version__ for n in _LIBRARIES.split() if n in sys.modules}
    return {"python": platform.python_version(), **loaded, **outside_python}
