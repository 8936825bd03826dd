"""Runs in a process of its own: R breaks if NumPy is loaded first, and hangs in other threads."""

from importlib.resources import files
from typing import Any

from rpy2 import rinterface

rinterface.initr()
rinterface.evalr(files(__package__).joinpath("functions.R").read_text())


def call(function: str, *vectors: list[float]) -> list[float]:
    return list(rinterface.globalenv[function](*map(rinterface.FloatSexpVector, vectors)))


def versions() -> dict[str, str]:
    packages = {name: f"packageVersion('{name}')" for name in ("e1071", "pspearman")}
    asks = {"R": "getRversion()", **packages}
    answers: Any = rinterface.evalr(f"sapply(list({', '.join(asks.values())}), as.character)")
    return dict(zip(asks, answers, strict=True))
