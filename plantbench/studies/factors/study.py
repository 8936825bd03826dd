"""The study as the runner sees it: its checks, its tasks, and what the report must know."""

from typing import Any

import numpy as np

from plantbench.data.dataset import Dataset
from plantbench.engine.task import Task
from plantbench.errors import InputError
from plantbench.models import weights
from plantbench.r import bridge
from plantbench.studies.factors.graph import Graph
from plantbench.studies.factors.published import recognise
from plantbench.studies.factors.settings import MODELS, FactorsSettings

BUDGETS = {
    "gplvm": ["gplvm.inducing", "gplvm.dimensions", "gplvm.max_iter"],
    "cae": ["cae.code_sizes", "cae.runs", "cae.epochs", "cae.decoder_width", "networks.width"],
    "vgg16": [
        "vgg16.epochs",
        "vgg16.plain_epochs",
        "vgg16.learning_rate",
        "networks.width",
        "networks.weights",
    ],
    None: [
        "cv.repeats",
        "cv.folds",
        "svm.random_trials",
        "svm.guided_trials",
        "saliency.permutations",
    ],
}


def _lone_classes(data: Dataset) -> list[str]:
    """Classes that lie in one group, and so are never both trained on and tested."""
    return [str(c) for c in np.unique(data.labels) if len(set(data.groups[data.labels == c])) == 1]


class Factors:
    def __init__(self, settings: FactorsSettings, datasets: dict[str, Dataset]) -> None:
        self.settings, self.datasets = settings, datasets
        for data in datasets.values():
            self._check_labels(data)

    def _check_labels(self, data: Dataset) -> None:
        classes, folds = np.unique(data.labels), self.settings.cv.folds
        if len(classes) < 2:
            raise InputError(
                f"{data.source} has one class only, {str(classes[0])!r}. It needs two."
            )
        grouped = not all(p.ungrouped_folds for p in self.settings.chosen_protocols.values())
        count, unit = (len(set(data.groups)), "groups") if grouped else (len(data), "images")
        if count < folds:
            raise InputError(
                f"{data.source} has {count} {unit}, fewer than the {folds} folds. "
                "Add some, or lower cv.folds."
            )
        if grouped and len(classes) - len(lone := _lone_classes(data)) < 2:
            raise InputError(
                f"In {data.source}, all images of the class {lone[0]!r} are in one group, so it "
                "can't be both trained on and tested. It needs at least two groups."
            )

    def prepare(self) -> None:
        """The slow checks and the downloads, for when there is something to compute."""
        s = self.settings
        if any(protocol.engine == "r" for protocol in s.chosen_protocols.values()):
            bridge.versions()
        for data in self.datasets.values():
            data.check_images(need_colour=s.images.colour == "excess_green")
        if s.uses_networks and s.networks.weights != "random":
            weights.read_convolutions(weights.locate(s.networks.weights, download=True))

    def results(self) -> list[Task]:
        graphs = [Graph(self.settings, data, name) for name, data in self.datasets.items()]
        return [task for graph in graphs for task in graph.results()]

    def description(self) -> dict[str, Any]:
        s = self.settings
        protocols = s.chosen_protocols.items()
        return {
            "study": "factors",
            "settings": s.model_dump(),
            "models": {model: MODELS[model] for model in s.models},
            "reference_model": "vgg16",
            "chance_model": "majority",
            "linear_model": "pca",
            "protocols": {
                name: {
                    "shortcuts": p.shortcuts,
                    "engine": p.engine,
                    "as_published": name == "paper",
                }
                for name, p in protocols
            },
            "budget": self._budget(),
            "datasets": {name: self._describe(data) for name, data in self.datasets.items()},
        }

    def _budget(self) -> list[list[Any]]:
        """Each budget that matters here: its key, its value, and the paper's."""
        used, paper = self.settings.model_dump(), FactorsSettings().model_dump()
        keys = dict.fromkeys(k for m in (None, *self.settings.models) for k in BUDGETS.get(m, ()))
        places = [key.split(".") for key in keys]
        return [[f"{table}.{k}", used[table][k], paper[table][k]] for table, k in places]

    def _describe(self, data: Dataset) -> dict[str, Any]:
        published = None if self.settings.shuffle_labels else recognise(data)
        return {
            "image_hash": data.image_hash,
            "label_hash": data.label_hash,
            "synthetic": data.synthetic,
            "has_masks": any(sample.mask for sample in data.samples),
            "lone_classes": _lone_classes(data),
            "published": published and published._asdict(),
        }
