"""The baseline that always names the commonest class."""

import numpy as np

from plantbench.core.graph import Fold, Graph
from plantbench.core.labels import Truth
from plantbench.core.model import Model
from plantbench.core.predictor import Fit, Predictions
from plantbench.core.split import Split
from plantbench.engine.task import Task, step


def commonest(train_label: np.ndarray, n_classes: int, count: int) -> Predictions:
    shares = np.bincount(train_label, minlength=n_classes) / len(train_label)
    probability = np.tile(shares, (count, 1))
    return Predictions(probability.argmax(axis=1), probability)


@step
def majority(truth: Truth, split: Split) -> Fit:
    return Fit.of(commonest(truth.label[split.train], truth.n_classes, split.test.sum()))


@step
def majority_elsewhere(truth: Truth, train: np.ndarray, count: int) -> Fit:
    return Fit.of(commonest(truth.label[train], truth.n_classes, count))


class Majority(Model):
    name, title = "majority", "Majority class"
    is_baseline = True

    def fit(self, fold: Fold) -> Task[Fit]:
        return self.graph.task(majority, fold.path(self.name))(self.graph.truth, fold.split)

    def tested_on(self, other: Graph, fold: Fold) -> Task[Fit]:
        task = other.task(majority_elsewhere, fold.path(self.name))
        return task(self.graph.truth, fold.split.train, other.n_images)
