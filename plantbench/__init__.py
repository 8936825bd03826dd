"""Which plant image classifier is best, and is it right for the right reasons?"""

from importlib import import_module
from typing import Any

from plantbench.plumbing import caches

__version__ = "0.3.0"

caches.move_from_unwritable_home()  # before any library looks for one

# Loaded on first use, so that the command line answers at once on a login node.
HOMES = {
    "BayesianGPLVM": "models.gplvm.algorithm.estimator",
    "InputError": "errors",
    "TasksFailed": "errors",
    "attribute": "backends.attribution",
    "find_plant": "backends.plant_finder",
    "inspect": "commands.inspect",
    "load_dataset": "data.layouts.load",
    "mcnemar_test": "stats.comparison",
    "predict": "commands.predict",
    "run": "commands.run",
    "saliency_test": "explain.saliency",
    "spearman_test": "stats.spearman",
}
__all__ = list(HOMES)


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module 'plantbench' has no attribute {name!r}")
    return getattr(import_module(f"plantbench.{HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
