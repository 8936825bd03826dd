"""The first paper's choice among factors: a cut by relevance, then Spearman's test."""

from typing import Annotated

import numpy as np

from plantbench.core.settings import SettingsTable, Share
from plantbench.engine.result import Result
from plantbench.engine.task import step
from plantbench.plumbing.record import Record
from plantbench.r.languages import LANGUAGES
from plantbench.stats.selection import Selection, relevance_cut, spearman_selection


class SelectionSettings(SettingsTable):
    key = "selection"

    alpha: Share = 0.1


class Selector(Record):
    keep_first: int | None  # in place of the relevance cut
    alpha: float
    language: str

    def select(
        self, features: np.ndarray, relevance: np.ndarray | None, label: np.ndarray
    ) -> tuple[np.ndarray, Selection]:
        """The features that pass the relevance cut, and Spearman's selection among those."""
        candidates = np.arange(features.shape[1])
        if relevance is not None and self.keep_first:
            candidates = candidates[: self.keep_first]
        elif relevance is not None:
            candidates = relevance_cut(relevance)
        test = LANGUAGES[self.language].spearman
        return candidates, spearman_selection(features[:, candidates], label, self.alpha, test)


class SelectedFactors(Result):
    place = "factors"

    relevance: Annotated[np.ndarray | None, "feature"]
    candidate: Annotated[np.ndarray, "candidate"]
    factor: Annotated[np.ndarray, "factor"]
    rho: Annotated[np.ndarray, "factor"]
    p: Annotated[np.ndarray, "factor"]
    none_passed: bool
    maps: Annotated[np.ndarray, "factor row column"]


@step
def selected_factors(
    features: np.ndarray,
    relevance: np.ndarray | None,
    maps: np.ndarray,
    label: np.ndarray,
    selector: Selector,
) -> SelectedFactors:
    """The selection on all images, to be looked at. No strict fold uses it."""
    candidates, chosen = selector.select(features, relevance, label)
    kept = candidates[chosen.kept]
    return SelectedFactors(
        relevance=relevance,
        candidate=candidates,
        factor=kept,
        rho=chosen.rho[chosen.kept],
        p=chosen.p[chosen.kept],
        none_passed=chosen.none_passed,
        maps=maps[kept],
    )
