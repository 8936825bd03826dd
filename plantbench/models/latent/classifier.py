"""The first paper's SVM on learned factors."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, TypedDict, cast

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from plantbench.core.labels import Truth
from plantbench.core.pixels import small_image
from plantbench.core.predictor import Fit, HasFeatures, Predictions
from plantbench.core.settings import SettingsTable
from plantbench.core.split import Split
from plantbench.data.splits import grouped_folds
from plantbench.engine.task import step
from plantbench.models.latent.embedding import Encoder
from plantbench.models.latent.selection import Selector
from plantbench.models.majority import commonest
from plantbench.plumbing.record import Record
from plantbench.r.languages import LANGUAGES
from plantbench.stats.heads import rare_class_lift
from plantbench.stats.svm import Degenerate, calibrated, with_rare_repeated

MOST_TUNED = 2000  # images: the cost of an SVM grows with their square, and tuning fits a hundred


class SVMSettings(SettingsTable):
    key = "svm"

    random_trials: PositiveInt = 10
    guided_trials: NonNegativeInt = 10
    inner_folds: Annotated[int, Field(ge=2)] = 5


class Tuning(Record):
    trials: tuple[int, int]  # random, then guided
    inner_folds: int | None  # with none it tunes on the test fold
    as_published: bool  # the paper's ranges, and labels by votes


class Choices(TypedDict, total=False):
    """What a fold's classifier of factors has chosen."""

    candidates: int
    selected: list[int]
    none_passed: bool
    most_probable: bool
    lifted: bool  # for rare classes
    gamma: float
    nu: float
    no_solution: bool  # the features don't tell the images apart at all


def choices_in(fitted: Mapping[str, object]) -> Choices:
    return cast(Choices, fitted)


def _decide(
    x: np.ndarray,
    y: np.ndarray,
    new: np.ndarray,
    n_classes: int,
    choices: Choices,
    language: str,
    seed: int,
) -> Predictions:
    """An SVM is quicker to fit again than to store."""
    if "no_solution" in choices:
        return commonest(y, n_classes, len(new))
    count, gamma, nu = len(new), choices["gamma"], choices["nu"]
    if count == 0:  # a fit to all images has nothing to test, but must show that it has a solution
        new = x[:2]
    x, new = x[:, choices["selected"]], new[:, choices["selected"]]
    probability = np.zeros((len(new), n_classes))
    if choices.get("most_probable"):
        # R draws its own folds to calibrate, and with those the two languages' labels would differ.
        rows, lift = np.arange(len(y)), np.ones(n_classes)
        if choices.get("lifted"):
            rows, lift = with_rare_repeated(y), rare_class_lift(y, n_classes)
        found = LANGUAGES[language].svm(x[rows], y[rows], new, gamma, nu)
        probability[:, found.classes] = calibrated(found.decisions, x, y, gamma, nu, seed, rows)
        labels = Predictions(probability.argmax(axis=1), probability).lifted(lift).predicted
    else:  # LIBSVM's label, which is by votes
        found = LANGUAGES[language].svm(x, y, new, gamma, nu, seed)
        probability[:, found.classes], labels = found.probability, found.labels
    return Predictions(labels[:count], probability[:count])


def _tuned(
    x: np.ndarray, truth: Truth, split: Split, tuning: Tuning, language: str, seed: int
) -> list[tuple[float, float]]:
    """Values of γ and ν, the best first."""
    from plantbench.stats.tuning import tune_svm

    label, held = truth.label, [split.test]
    if tuning.inner_folds is not None:
        shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(split.train))
        rows = np.sort(shuffled[:MOST_TUNED])
        x, label = x[rows], label[rows]
        inner = grouped_folds(label, truth.group[rows], tuning.inner_folds, seed)
        held = [inner == each for each in range(tuning.inner_folds)]
    predict = LANGUAGES[language].svm
    return tune_svm(predict, x, label, held, tuning.as_published, tuning.trials, seed)


@step
def svm(
    features: np.ndarray,
    relevance: np.ndarray | None,
    truth: Truth,
    split: Split,
    selector: Selector,
    select_on_all: bool,
    tuning: Tuning,
    seed: int,
) -> Fit:
    """Selection, tuning and the final fit."""
    seen = split.train | select_on_all
    candidates, chosen = selector.select(features[seen], relevance, truth.label[seen])
    selected = candidates[chosen.kept]

    def fit_with(choices: Choices) -> Fit:
        x, y, new = features[split.train], truth.label[split.train], features[split.test]
        found = _decide(x, y, new, truth.n_classes, choices, selector.language, seed)
        return Fit(predicted=found.predicted, probability=found.probability, fitted=choices)

    for gamma, nu in _tuned(features[:, selected], truth, split, tuning, selector.language, seed):
        with suppress(Degenerate):
            return fit_with(
                Choices(
                    candidates=len(candidates),
                    selected=selected.tolist(),
                    none_passed=chosen.none_passed,
                    most_probable=not tuning.as_published,
                    lifted=not tuning.as_published,
                    gamma=float(gamma),
                    nu=float(nu),
                )
            )
    return fit_with(Choices(no_solution=True))


class SVMPredictor(HasFeatures):
    side: int
    colour: str
    encoder: Encoder
    known: np.ndarray  # the features of the data set's images
    label: np.ndarray
    train: np.ndarray
    choices: Mapping[str, object]
    seed: int

    def prepare(self, rgb: np.ndarray) -> np.ndarray:
        return small_image(rgb, self.side, self.colour)

    def features(self, inputs: np.ndarray) -> np.ndarray:
        return self.encoder.encode(inputs)

    def decide(self, inputs: np.ndarray) -> Predictions:
        x, y, n_classes = self.known[self.train], self.label[self.train], self.label.max() + 1
        choices = choices_in(self.choices)
        return _decide(x, y, self.features(inputs), n_classes, choices, "python", self.seed)
