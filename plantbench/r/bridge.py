"""Finding R, and calling it with the signatures of the Python engine."""

import os
import shutil
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from plantbench.errors import InputError
from plantbench.plumbing.child import Child, ChildDied, ChildError, last_line
from plantbench.plumbing.versions import outside_python
from plantbench.stats.comparison import discordant_counts
from plantbench.stats.spearman import Test
from plantbench.stats.svm import Degenerate, Prediction, by_first_appearance, exactly_summable

HOW_TO_GET_IT = "`make r` installs R, e1071, pspearman and rpy2, without root."


def home() -> Path | None:
    """The R that `make r` put into this Python environment, else R_HOME's, else the PATH's."""
    if (own := Path(sys.prefix, "r", "lib", "R")).is_dir():
        return own
    if "R_HOME" in os.environ:
        return Path(os.environ["R_HOME"])
    if program := shutil.which("R"):
        return Path(subprocess.check_output([program, "RHOME"], text=True).splitlines()[-1])
    return None


@cache
def _session() -> Child:
    found = home()
    if found is None or find_spec("rpy2") is None:
        missing = "R" if found is None else "rpy2"
        raise InputError(f'The engine "r" needs {missing}, which is missing. {HOW_TO_GET_IT}')
    child = Child({"R_HOME": str(found), "RPY2_CFFI_MODE": "ABI"})
    try:
        outside_python.update(child.call("plantbench.r.session:versions"))
    except (ChildError, ChildDied) as error:
        child.close()
        raise InputError(
            f"The R in {found} can't be used ({last_line(error)}). {HOW_TO_GET_IT}"
        ) from None
    return child


def versions() -> dict[str, str]:
    """Of R and both packages. Raises InputError unless they all load."""
    return _session().call("plantbench.r.session:versions")


def _call(function: str, *arrays: ArrayLike) -> np.ndarray:
    vectors = [np.asarray(array, dtype=float).ravel().tolist() for array in arrays]
    try:
        return np.array(_session().call("plantbench.r.session:call", function, *vectors))
    except ChildDied:
        _session.cache_clear()  # the next call gets a new R
        raise


def spearman_test(x: ArrayLike, y: ArrayLike) -> Test:
    return Test(*_call("spearman", x, y))


def mcnemar_test(truth: ArrayLike, a: ArrayLike, b: ArrayLike) -> Test:
    return Test(*_call("mcnemar", *discordant_counts(truth, a, b)))


def predict(
    train: np.ndarray,
    labels: np.ndarray,
    test: np.ndarray,
    gamma: float,
    nu: float,
    probability_seed: int | None = None,
) -> Prediction:
    classes, codes = by_first_appearance(labels)
    seed = [] if probability_seed is None else [probability_seed % 2**31]
    columns = (
        _call("nu_svm", train, codes, test, gamma, exactly_summable(nu), seed)
        .reshape(-1, len(test))
        .T
    )
    if not columns.size:
        raise Degenerate(f"e1071 found no solution for γ = {gamma:g}, ν = {nu:g}")
    pairs = len(classes) * (len(classes) - 1) // 2
    voted, decisions, probability = np.split(columns, [1, 1 + pairs], axis=1)
    return Prediction(
        classes, classes[voted[:, 0].astype(int)], decisions, probability if seed else None
    )
