"""A job on its data sets: the tasks to run, and what the report must know."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from plantbench.backends import processes, weights
from plantbench.core.description import AboutDataset, AboutProtocol, AboutRun
from plantbench.core.experiment import Experiment
from plantbench.core.graph import Graph
from plantbench.core.model import Model
from plantbench.core.transfer import HoldOut, TestSet, Transfer
from plantbench.data.dataset import Dataset
from plantbench.engine import code
from plantbench.engine.result import Result
from plantbench.engine.task import Task, with_dependencies
from plantbench.plumbing.record import is_ours
from plantbench.plumbing.strict_settings import validated
from plantbench.r import bridge
from plantbench.remedies.by_views import ByViews, sites_hash
from plantbench.studies.catalogue import blaming_plugins
from plantbench.studies.job import Job
from plantbench.studies.suitability import lone_classes, refuse_unsuitable, refuse_unsuitable_test

TELLING_FILES = 16  # whose hashes tell this data set from another


def plugin_versions(job: Job) -> dict[str, str]:
    """Of the code of each model that isn't ours."""
    return {name: code.own_version(kind) for name, kind in job.models.items() if not is_ours(kind)}


def _transfers(graph: Graph, tests: Mapping[str, Dataset]) -> list[Transfer]:
    training, found = graph.dataset, list[Transfer]()
    for name, data in tests.items():
        refuse_unsuitable_test(training, data)
        found.append(TestSet(graph, name, replace(data, depth=training.depth or data.depth)))
    return [*found, *(HoldOut(graph, column) for column in graph.job.hold_out)]


class Plan:
    def __init__(
        self, job: Job, datasets: Mapping[str, Dataset], tests: Mapping[str, Dataset] | None = None
    ) -> None:
        self.job, self.settings, self.experiments = job, job.settings, dict[str, Experiment]()
        for name, data in datasets.items():
            refuse_unsuitable(data, job.settings)
            graph = Graph(job.settings, data, name)
            self.experiments[name] = Experiment(graph, job.models, _transfers(graph, tests or {}))

    @cached_property
    def tasks(self) -> list[Task[Result]]:
        """Those whose results go into results.zarr. All others are what these need."""
        tasks: list[Task[Result]] = []
        with blaming_plugins(self.settings.plugins):
            for experiment in self.experiments.values():
                tasks += experiment.tasks()
                for check in self.job.checks:
                    tasks += check.tasks(experiment)
            if not all(isinstance(task, Task) for task in tasks):
                raise TypeError("a check's `tasks` must yield tasks, and not their results")
            with_dependencies(tasks)  # which refuses two of one name
        return list(dict.fromkeys(tasks))

    @property
    def models(self) -> list[Model]:
        return [model for each in self.experiments.values() for model in each.models.values()]

    def prepare(self) -> None:
        """The slow tests of the input and the downloads, for when there is something to compute."""
        if any(rules.language == "r" for rules in self.settings.chosen_protocols.values()):
            bridge.versions()
        for experiment in self.experiments.values():
            need_colour = any(model.needs_colour for model in experiment.models.values())
            for graph in {experiment.graph, *(each.graph for each in experiment.transfers)}:
                for _, fault in graph.dataset.faults(need_colour):
                    raise fault
            for network in experiment.graph.pretrained:
                weights.fetch(network, self.settings.networks.weights)
            for model in experiment.models.values():
                model.try_out()
                for network in model.pretrained():
                    weights.fetch(network, self.settings.networks.weights)
        processes.close_all()  # the workers start their own

    def description(self) -> AboutRun:
        models = next(iter(self.experiments.values())).models
        with_factors = any(model.learns_factors for model in models.values())
        is_random = self.settings.networks.weights == "random"
        return AboutRun(
            study=self.job.study.name,
            settings=self.settings.model_dump(mode="json"),
            models={name: self.job.title(name) for name in models},
            pretrained={name: [] if is_random else models[name].pretrained() for name in models},
            made_of={name: model.made_of() for name, model in models.items()},
            plugin_versions=plugin_versions(self.job),
            baselines=[name for name, model in models.items() if model.is_baseline],
            need_colour=[name for name, model in models.items() if model.needs_colour],
            reference_model=self.job.study.reference_model,
            protocols={
                name: AboutProtocol(
                    shortcuts=rules.leaks(with_factors),
                    engine=rules.language,
                    as_published=name == "paper",
                )
                for name, rules in self.settings.chosen_protocols.items()
            },
            budget=self._budget([key for model in models.values() for key in model.budgets]),
            datasets={name: self._about(each) for name, each in self.experiments.items()},
            results=[task.name for task in self.tasks],
        )

    def _budget(self, of_models: list[str]) -> list[tuple[str, object, object]]:
        full = validated(self.job.catalogue.settings, self.job.study.settings).model_dump()
        used, rows = self.settings.model_dump(), list[tuple[str, object, object]]()
        for dotted in dict.fromkeys([*self.job.study.budgets, *of_models]):
            table, key = dotted.split(".")
            rows.append((dotted, used[table][key], full[table][key]))
        return rows

    def _about(self, experiment: Experiment) -> AboutDataset:
        data, folds = experiment.graph.dataset, experiment.graph.n_folds
        own_split = experiment.graph.has_own_split
        about = AboutDataset(
            image_hash=data.image_hash,
            label_hash=data.label_hash,
            some_files=sorted(set(data.file_hashes("file")))[:TELLING_FILES],
            depth=data.depth,
            account={"read": data.account.read, "passed_over": data.account.omissions()},
            synthetic=data.synthetic,
            has_masks=any(sample.mask for sample in data.samples),
            transfers={each.protocol: each.about() for each in experiment.transfers},
            lone_classes=[] if own_split else lone_classes(data),
            folds=folds,
            own_split=own_split,
            published=None,
        )
        if experiment.of_kind(ByViews):
            about["sites_hash"] = sites_hash(data, self.settings)
        for check in self.job.checks:
            check.describe(experiment, about)
        return about
