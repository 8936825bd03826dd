"""The two kinds of transfer: a second data set, and a column whose values are held out."""

from collections.abc import Sequence
from dataclasses import field
from functools import cached_property

import numpy as np

from plantbench.core.description import AboutTransfer
from plantbench.core.evaluation import Evaluation
from plantbench.core.graph import COPY_SECONDS, Fold, Graph
from plantbench.core.labels import LabelFiles, Labels
from plantbench.core.model import Model
from plantbench.core.predictor import Fit
from plantbench.core.settings import Protocol
from plantbench.core.split import Folds, Split
from plantbench.core.target import COPY, NEW_CLASS, NO_VALUE, Target, target_path, transferred
from plantbench.core.view import View
from plantbench.core.words import as_name
from plantbench.data.classes import places
from plantbench.data.columns import column_named
from plantbench.data.copies.names import with_named_copies
from plantbench.data.dataset import Dataset, side_by_side
from plantbench.data.site_folds import EACH_ALONE, SiteFolds, can_be_scored, scorable, site_folds
from plantbench.engine.result import Result
from plantbench.engine.task import Task, step
from plantbench.errors import InputError
from plantbench.plumbing.record import Record


class Transfer:
    protocol: str
    graph: Graph  # of the images that it tests
    tests_one_site_at_a_time = True

    @property
    def rules(self) -> Protocol:
        """Strict, with the engine of the test that it is set beside."""
        return Protocol(engine=self.graph.protocols[self.graph.main_protocol].engine)

    @cached_property
    def folds(self) -> list[Fold]:
        """Those of the training images, to which a model is fitted."""
        raise NotImplementedError

    @cached_property
    def splits(self) -> list[Split]:
        """For each fold, over the images that it tests."""
        raise NotImplementedError

    @cached_property
    def target(self) -> Task[Target]:
        raise NotImplementedError

    def fit(self, model: Model, fold: Fold) -> Task[Fit]:
        raise NotImplementedError

    def about(self) -> AboutTransfer:
        raise NotImplementedError

    def evaluation(self, model: Model) -> Task[Evaluation]:
        fits = [self.fit(model, fold).result for fold in self.folds]
        task = model.finding(transferred, protocol=self.protocol)
        return task(self.target.result, self.splits, fits)


class SharedCopies(Result):
    first: np.ndarray  # of the training images and then the test images, that shows the same


@step
def shared_copies(training: View, test: View) -> SharedCopies:
    from plantbench.data.copies.search import first_copies

    return SharedCopies(first=first_copies(side_by_side(training.data, test.data)).likely)


@step
def all_tested(count: int) -> Folds:
    return Folds.testing(np.ones(count, dtype=bool))


@step
def other_images(
    training: LabelFiles, files: LabelFiles, labels: Labels, copies: SharedCopies | None
) -> Target:
    both, known = side_by_side(training.data, files.data), training.data.classes
    marks = both.file_hashes("file") if copies is None else with_named_copies(both, copies.first)
    of_training, of_test = np.split(np.array(marks), [len(training.data)])
    classes = list(dict.fromkeys([*known, *labels.class_.tolist()]))
    label = places(labels.class_[labels.label], classes)
    unscored = np.select(
        [np.isin(of_test, of_training), label >= len(known)], [COPY, NEW_CLASS], ""
    )
    if all(unscored):
        raise InputError(
            f"Every image of {files.root} that could be scored is in the training set."
        )
    site = np.full(len(label), "")
    return Target.of(labels, label=label, class_=np.array(classes), site=site, unscored=unscored)


class TestSet(Transfer):
    """Models are fitted to all the training images, by tasks that can't reach this set."""

    def __init__(self, training: Graph, name: str, data: Dataset) -> None:
        self.training, self.name, self.protocol = training, name, f"test_{name}"
        self.graph = Graph(training.job, data, f"{training.name}/tests/{name}")

    @cached_property
    def folds(self) -> list[Fold]:
        home = f"protocols/{self.protocol}/{{}}/fit"
        return [self.training.everything._replace(rules=self.rules, home=home)]

    @cached_property
    def splits(self) -> list[Split]:
        made = self.graph.task(all_tested, "splits/all")(self.graph.n_images).result
        return [Split(made.train[0], made.test[0])]

    @cached_property
    def target(self) -> Task[Target]:
        training, test, copies = self.training.dataset, self.graph.dataset, None
        if self.graph.job.duplicates == "near":
            seconds = (len(training) + len(test)) * COPY_SECONDS
            search = self.graph.task(shared_copies, "shared_copies", seconds)
            copies = search(View.of(training), View.of(test)).result
        task = self.training.task(other_images, target_path(self.protocol))
        return task(LabelFiles.of(training), LabelFiles.of(test), self.graph.labels.result, copies)

    def fit(self, model: Model, fold: Fold) -> Task[Fit]:
        return model.tested_on(self.graph, fold)

    def about(self) -> AboutTransfer:
        training, test = self.training.dataset, self.graph.dataset
        shared = set(training.column("group")) & set(test.column("group"))
        return AboutTransfer(
            name=self.name,
            is_column=False,
            has_groups=test.has_groups,
            in_parts=False,
            shared_groups=len(shared) if training.has_groups and test.has_groups else 0,
        )


class Sites(Record):
    """For each image, as `SiteFolds` has them."""

    site: Sequence[str] = field(repr=False)
    block: Sequence[int] = field(repr=False)
    fold: Sequence[int] = field(repr=False)


@step
def held_out_sites(sites: Sites, labels: Labels) -> Folds:
    """Copies may have joined groups that the table keeps apart."""
    found = SiteFolds(np.array(sites.block), np.array(sites.fold))
    sides = [found.sides(number, labels.group) for number in range(found.fold.max() + 1)]
    if any(len(set(labels.label[train])) < 2 for train, _ in sides):
        raise InputError("With copies kept together, too few classes are left to train on.")
    train, test = np.swapaxes(sides, 0, 1)
    return Folds(train=train, test=test)


@step
def other_sites(sites: Sites, labels: Labels, splits: Sequence[Split]) -> Target:
    site = np.array(sites.site)
    scored = np.any([scorable(labels.label, each.train, each.test) for each in splits], axis=0)
    unscored = np.select([site == "", ~scored], [NO_VALUE, NEW_CLASS], "")
    return Target.of(labels, site=site, unscored=unscored)


class HoldOut(Transfer):
    def __init__(self, graph: Graph, column: str) -> None:
        self.graph, self.column, self.protocol = graph, column, f"hold_out_{as_name(column)}"
        data, cv = graph.dataset, graph.job.cv
        site, folds = column_named(data, column), cv.folds or cv.usual_folds
        found = site_folds(data.labels, data.groups, site, folds, graph.seed("sites"))
        if not can_be_scored(found, data.labels, data.groups):
            raise InputError(
                f"In {data.root}, fewer than two classes can be learned at one {column!r} and "
                "tested at another. So no test can tell the classes from that column: photograph "
                "each class under several of its values."
            )
        self.tests_one_site_at_a_time = len(set(site) - {""}) <= EACH_ALONE
        self.sites = Sites(site.tolist(), found.block.tolist(), found.fold.tolist())

    @cached_property
    def folds(self) -> list[Fold]:
        task = self.graph.task(held_out_sites, f"splits/{self.protocol}")
        splitting = task(self.sites, self.graph.labels.result)
        return self.graph.folds_of(splitting, max(self.sites.fold) + 1, self.protocol, self.rules)

    @cached_property
    def splits(self) -> list[Split]:
        return [fold.split for fold in self.folds]

    @cached_property
    def target(self) -> Task[Target]:
        task = self.graph.task(other_sites, target_path(self.protocol))
        return task(self.sites, self.graph.labels.result, self.splits)

    def fit(self, model: Model, fold: Fold) -> Task[Fit]:
        return model.fit(fold)

    def about(self) -> AboutTransfer:
        turns = {
            pair for pair in zip(self.sites.block, self.sites.fold, strict=True) if pair[1] >= 0
        }
        return AboutTransfer(
            name=self.column,
            is_column=True,
            has_groups=self.graph.dataset.has_groups,
            in_parts=len(turns) > len({block for block, _ in turns}),
            shared_groups=0,
        )
