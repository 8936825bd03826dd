"""Is a model that was trained elsewhere given its images, and read, as it expects?"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import TypedDict

import numpy as np
from scipy.optimize import linear_sum_assignment

from plantbench.backends.conventions import Preprocessing
from plantbench.backends.processes import BackendError
from plantbench.core.check import Check
from plantbench.core.evaluation import Evaluation
from plantbench.core.experiment import Experiment
from plantbench.core.labels import Truth
from plantbench.core.results import DatasetResults
from plantbench.core.verdict import Verdict
from plantbench.core.view import View
from plantbench.engine.result import Result
from plantbench.engine.task import Task, gpu_step
from plantbench.errors import InputError
from plantbench.models.own.elsewhere import AsItIs
from plantbench.models.own.trained import Trained
from plantbench.stats.heads import class_weights
from plantbench.stats.outcomes import Outcomes, difference

USUAL = (
    Preprocessing(),
    Preprocessing(255),
    Preprocessing(1, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),  # ImageNet's
    Preprocessing(1, (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
    Preprocessing(255, (103.939, 116.779, 123.68), bgr=True),  # Caffe's, as Keras's VGG and ResNet
    Preprocessing(bgr=True),
    Preprocessing(255, bgr=True),
)
TRIED, LEAST_OF_A_CLASS = 200, 6  # images
FAR_BETTER, ALPHA = 0.1, 0.01


class Better(TypedDict):
    settings: list[str]  # as lines of its table
    before: float
    after: float
    images: int


class Misreading(Result):
    place = "preprocessing"

    better: Better | None


def _sample(label: np.ndarray, tested: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """As many of each class as there is room for, and the half of those that chooses."""
    rng, classes = np.random.default_rng(seed), np.unique(label[tested])
    each = max(LEAST_OF_A_CLASS, TRIED // len(classes))
    members = [rng.permutation(np.flatnonzero(tested & (label == c)))[:each] for c in classes]
    return np.concatenate(members), np.concatenate([np.arange(len(x)) % 2 == 0 for x in members])


def _best_reading(named: np.ndarray, label: np.ndarray, count: int) -> tuple[float, np.ndarray]:
    """Its score, and the class that each answer then means. A tie leaves an answer as it is."""
    agreeing = 1e-9 * np.eye(count)
    np.add.at(agreeing, (named, label), class_weights(label))
    answers, meant = linear_sum_assignment(agreeing, maximize=True)
    return agreeing[answers, meant].sum(), meant


def _lines(preprocessing: Preprocessing) -> list[str]:
    lines = [f"white = {preprocessing.white}"]
    lines += [f"{key} = {list(getattr(preprocessing, key))}" for key in ("mean", "std")]
    return [*lines, f"bgr = {str(preprocessing.bgr).lower()}"]


@gpu_step
def misreading(
    predictor: AsItIs,
    scores: Evaluation,
    view: View,
    truth: Truth,
    classes: list[str],
    order: list[int],
    seed: int,
) -> Misreading:
    """Half of a sample picks the best usual preprocessing and class order. The rest tests that."""
    outcomes = scores.outcomes(truth, balanced=True)
    rows, chooses = _sample(truth.label, outcomes.fold[0] >= 0, seed)
    if outcomes.score.value > 1 - FAR_BETTER or chooses.all():
        return Misreading(better=None)
    label, inputs = truth.label[rows], np.array([predictor.prepare(view.image(i)) for i in rows])
    given = predictor.preprocessing
    named = {given: outcomes.predicted[0, rows]}
    for each in (each for each in USUAL if each != given):
        with suppress(BackendError, InputError):  # such pixels may be more than it can bear
            named[each] = predictor.preprocessed_by(each).decide(inputs).predicted
    readings = {
        k: _best_reading(v[chooses], label[chooses], len(classes)) for k, v in named.items()
    }
    best = max(readings, key=lambda each: readings[each][0])

    def tested(predicted: np.ndarray) -> Outcomes:
        return Outcomes(label, truth.group[rows], -1 * chooses[None], predicted[None], True)

    # The fewest changes that come close to the best, so that luck adds none.
    meant, as_stated = readings[best][1], np.arange(len(classes))
    changes = [(given, readings[given][1]), (best, as_stated), (best, meant)]
    found = [tested(reading[named[each]]) for each, reading in changes]
    near = [each.score.value > found[-1].score.value - FAR_BETTER / 2 for each in found]
    (best, meant), after, before = (
        changes[near.index(True)],
        found[near.index(True)],
        tested(named[given]),
    )
    gain = difference(after, before)
    if gain.value < FAR_BETTER or gain.p > ALPHA or after.score.bounds()[0] <= after.chance:
        return Misreading(better=None)
    settings = _lines(best) if best != given else []
    if (meant != as_stated).any():
        names = [classes[number] for number in meant[np.argsort(order)]]
        settings.append(f"classes = {json.dumps(names, ensure_ascii=False)}")
    values = before.score.value, after.score.value
    return Misreading(
        better=Better(
            settings=settings, before=values[0], after=values[1], images=int(np.sum(~chooses))
        )
    )


def unless_set_up_wrongly(data: DatasetResults, verdict: Verdict) -> Verdict:
    """What such a model seems not to do says nothing of the network."""
    found = data.main(Misreading).get(verdict.model)
    if verdict.answer != "no" or not (found and found.better):
        return verdict
    summary = f"`{verdict.check}` is unknown for {verdict.model}, until it is set up rightly."
    return verdict._replace(answer="unknown", summary=summary)


class WrongPreprocessing(Check):
    name = "preprocessing"

    def tasks(self, experiment: Experiment) -> Iterator[Task[Misreading]]:
        graph = experiment.graph
        for model in experiment.of_kind(Trained):
            yield model.finding(misreading, 10 + TRIED * len(USUAL) * 0.02)(
                model.predictor(graph.folds()[0]),
                model.evaluation(graph.main_protocol).result,
                graph.view,
                graph.truth,
                graph.classes,
                model.order,
                graph.seed("preprocessing"),
            )

    def verdicts(self, data: DatasetResults) -> Iterator[Verdict]:
        for model, found in data.main(Misreading).items():
            if better := found.better:
                summary = (
                    f"{model} seems to be set up wrongly, so don't quote its results. With "
                    f"{', '.join(better['settings'])} in [model.{model}], its balanced accuracy on "
                    f"{better['images']} images goes from {better['before']:.0%} to "
                    f"{better['after']:.0%}. See how it was trained, and run it again."
                )
                yield Verdict("wrong_preprocessing", "yes", summary, model)
