"""From folds' predictions to a model's scores, and from two models' scores to a test."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np

from plantbench.core.labels import Labels, Truth
from plantbench.core.predictor import NOVEL, Fit, Predictions
from plantbench.core.split import Split, fold_of
from plantbench.engine.result import Result
from plantbench.engine.task import step
from plantbench.r.languages import LANGUAGES
from plantbench.stats.comparison import mcnemar_test
from plantbench.stats.metrics import auroc, official_score, ranks, scores
from plantbench.stats.outcomes import Outcomes, difference

TOP = 10  # guesses
ForEachRepeat = Annotated[np.ndarray, "repeat"]
WhereDefined = Annotated[np.ndarray | None, "repeat"]


class Measured(Result):
    """Its measures go into metrics.csv, but for those that the data don't define."""

    measures: dict[str, float]

    def __post_init__(self) -> None:
        defined = {name: float(each) for name, each in self.measures.items() if np.isfinite(each)}
        object.__setattr__(self, "measures", defined)


class Evaluation(Result):
    """Scores are pooled over the folds of a repeat. An image that isn't tested has class −1."""

    place = "evaluation"

    metrics: list[str]  # which of the scores below it has
    accuracy: ForEachRepeat
    balanced_accuracy: ForEachRepeat
    mutual_information: ForEachRepeat
    log_loss: ForEachRepeat
    calibration_error: ForEachRepeat
    top5: WhereDefined = None
    official_score: WhereDefined = None
    unknown_auroc: WhereDefined = None
    unknown_refused: WhereDefined = None
    known_refused: WhereDefined = None
    top: Annotated[np.ndarray, "repeat rank"]
    fold_accuracy: Annotated[np.ndarray, "repeat fold"]
    fold_of: Annotated[np.ndarray, "repeat image"]
    predicted: Annotated[np.ndarray, "repeat image"]
    probability: Annotated[np.ndarray, "repeat image class"]
    novelty: Annotated[np.ndarray | None, "repeat image"] = None
    fitted: list[list[Mapping[str, object]]]  # by repeat and fold

    def outcomes(self, truth: Truth, balanced: bool) -> Outcomes:
        return Outcomes(truth.label, truth.group, self.fold_of, self.predicted, balanced)

    def by_repeat(self, metric: str) -> np.ndarray:
        """One of its `metrics`."""
        return getattr(self, metric)

    def mean(self, metric: str) -> float:
        return float(self.by_repeat(metric).mean()) if metric in self.metrics else np.nan


class Comparison(Result):
    """By the protocol's criterion, of one model over another."""

    place = "against"

    difference: float
    margin: float
    t_test_p: float  # of `stats.outcomes.difference`
    mcnemar_p: ForEachRepeat


def mcnemar_by_repeat(a: Outcomes, b: Outcomes, plain_test_in: str | None = None) -> np.ndarray:
    """Its p. It allows for the groups, unless a language is named for the plain test."""
    found = []
    for tested, ours, theirs in zip(a.fold >= 0, a.predicted, b.predicted, strict=True):
        labels = a.label[tested], ours[tested], theirs[tested]
        if plain_test_in:
            found.append(LANGUAGES[plain_test_in].mcnemar(*labels).pvalue)
        else:
            found.append(mcnemar_test(*labels, groups=a.group[tested]).pvalue)
    return np.array(found)


def pooled(splits: Sequence[Split], fits: Sequence[Fit], n_classes: int) -> Predictions:
    """One repeat's folds together, with a row for every image."""
    count = len(splits[0].test)
    predicted, novelty = np.full(count, -1), np.full(count, np.nan)
    probability = np.full((count, n_classes), np.nan)
    for split, fit in zip(splits, fits, strict=True):
        predicted[split.test], probability[split.test] = fit.predicted, fit.probability
        if fit.novelty is not None:
            novelty[split.test] = fit.novelty
    return Predictions(predicted, probability, None if np.isnan(novelty).all() else novelty)


def _scores(labels: Labels, splits: Sequence[Split], found: Predictions) -> dict[str, float]:
    """Of one repeat."""
    everyone, tested = labels.label, fold_of(splits) >= 0
    never_trained = np.zeros_like(tested)
    for split in (each for each in splits if each.train.any()):  # else it learned elsewhere
        never_trained[split.test] = ~np.isin(everyone[split.test], everyone[split.train])
    label, unknown, author = everyone[tested], never_trained[tested], labels.author[tested]
    predicted, probability = found.predicted[tested], found.probability[tested]

    figures = scores(label, predicted, probability)
    if (author != "").all():
        figures["official_score"] = official_score(predicted == label, labels.group[tested], author)
    if found.novelty is None:
        return figures | {"unknown_auroc": auroc(unknown, -probability.max(axis=1))}
    refused = found.novelty[tested] > NOVEL
    return figures | {
        "unknown_auroc": auroc(unknown, found.novelty[tested]),
        "unknown_refused": refused[unknown].mean() if unknown.any() else np.nan,
        "known_refused": refused[~unknown].mean(),
    }


def _top(label: np.ndarray, found: Predictions) -> np.ndarray:
    """The accuracy with 1 to TOP guesses."""
    tested = found.predicted >= 0
    rank = ranks(label[tested], found.predicted[tested], found.probability[tested])
    return np.array([np.mean(rank <= guesses) for guesses in range(1, TOP + 1)])


@step
def evaluation(
    labels: Labels, splits: Sequence[Sequence[Split]], fits: Sequence[Sequence[Fit]]
) -> Evaluation:
    """The `splits` and `fits` are by repeat and fold."""
    label, n_classes = labels.label, len(labels.class_)
    repeats = [pooled(*repeat, n_classes) for repeat in zip(splits, fits, strict=True)]
    by_repeat = [_scores(labels, *repeat) for repeat in zip(splits, repeats, strict=True)]
    columns = {name: np.array([each[name] for each in by_repeat]) for name in by_repeat[0]}
    metrics = {name: column for name, column in columns.items() if np.isfinite(column).all()}

    folds = np.array([fold_of(repeat) for repeat in splits])
    predicted = np.array([each.predicted for each in repeats])
    novelties = [each.novelty for each in repeats]
    right = (predicted == label).astype(float)
    fold_accuracy = [
        [own[split.test].mean() for split in repeat]
        for own, repeat in zip(right, splits, strict=True)
    ]
    return Evaluation(
        metrics=list(metrics),
        **metrics,
        top=np.array([_top(label, each) for each in repeats]),
        fold_accuracy=np.array(fold_accuracy),
        fold_of=folds,
        predicted=predicted,
        probability=np.array([each.probability for each in repeats]),
        novelty=None if novelties[0] is None else np.array(novelties),
        fitted=[[fit.fitted for fit in repeat] for repeat in fits],
    )


@step
def comparison(
    truth: Truth, a: Evaluation, b: Evaluation, balanced: bool, plain_test_in: str | None
) -> Comparison:
    first, second = a.outcomes(truth, balanced), b.outcomes(truth, balanced)
    lead, mcnemar_p = difference(first, second), mcnemar_by_repeat(first, second, plain_test_in)
    return Comparison(
        difference=lead.value, margin=lead.margin, t_test_p=lead.p, mcnemar_p=mcnemar_p
    )
