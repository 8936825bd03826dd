"""A study as the runner sees it: its checks, its tasks, and what the report must know."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from plantbench.data.dataset import Dataset
from plantbench.data.splits import held_out
from plantbench.engine.task import Task, seed_for
from plantbench.errors import InputError
from plantbench.models import weights
from plantbench.r import bridge
from plantbench.strict_settings import read_toml, validated
from plantbench.studies.graph import Graph, fold_count
from plantbench.studies.recipes.catalogue import RECIPES
from plantbench.studies.recipes.latent import Factors
from plantbench.studies.recipes.recipe import Recipe
from plantbench.studies.settings import MODELS, JobSettings

PRESETS = Path(__file__).parent / "presets"


def _lone_classes(data: Dataset) -> list[str]:
    """Classes that lie in one group, and so are never both trained on and tested."""
    return [str(c) for c in np.unique(data.labels) if len(set(data.groups[data.labels == c])) == 1]


class Study:
    name: ClassVar[str]
    paper: ClassVar[str] = ""  # its key among the report's references
    reference_model: ClassVar[str]  # which the others are tested against
    budgets: ClassVar[Sequence[str]] = ()
    recipes = RECIPES

    def __init__(self, settings: JobSettings, datasets: dict[str, Dataset]) -> None:
        self.s, self.datasets = settings, datasets
        # The one that gets a closer look: the most trustworthy, as in the report.
        self.protocol = min(
            settings.protocols, key=lambda name: len(settings.chosen_protocols[name].shortcuts)
        )
        for data in datasets.values():
            self._check_labels(data)
        self.graphs = {
            name: Graph(settings, data, name, self.recipes) for name, data in datasets.items()
        }

    def extras(self, graph: Graph) -> Iterator[Task]:
        """The results that this study has beside the scores."""
        raise NotImplementedError

    def results(self) -> list[Task]:
        tasks = (
            t for graph in self.graphs.values() for t in (*graph.results(), *self.extras(graph))
        )
        return list(dict.fromkeys(tasks))

    def all_recipes(self) -> list[Recipe]:
        return [graph.recipe(model) for graph in self.graphs.values() for model in self.s.models]

    def models(self, graph: Graph, kind: type = Recipe) -> list[Any]:
        """The recipes of this kind, without the baselines."""
        recipes = map(graph.recipe, self.s.models)
        return [each for each in recipes if not each.is_baseline and isinstance(each, kind)]

    def _check_labels(self, data: Dataset) -> None:
        classes, folds = np.unique(data.labels), fold_count(self.s, data)
        if len(classes) < 2:
            raise InputError(f"{data.root} has one class only, {str(classes[0])!r}. It needs two.")
        grouped = not all(p.ungrouped_folds for p in self.s.chosen_protocols.values())
        units = data.groups if grouped else np.arange(len(data))
        if folds == 1 and data.has_split:
            train = (np.array(data.column("split")) == "train") & ~(grouped & data.leaks())
            if len(set(data.labels[train])) < 2:
                raise InputError(
                    f"In {data.root}, fewer than two classes have training images that share no "
                    "group or photograph with a test image. Set cv.folds to split it anew."
                )
            return
        if (count := len(set(units))) < folds:
            raise InputError(
                f"{data.root} has {count} {'groups' if grouped else 'images'}, fewer than the "
                f"{folds} folds. Add some, or lower cv.folds."
            )
        if grouped and len(classes) - len(lone := _lone_classes(data)) < 2:
            raise InputError(
                f"In {data.root}, all images of the class {lone[0]!r} are in one group, so it "
                "can't be both trained on and tested. It needs at least two groups."
            )
        if (
            folds == 1
            and not held_out(data.labels, units, self.s.cv.test_share or 0, seed_for(0)).any()
        ):
            raise InputError(
                f"Each group of {data.root} has over half of a class, so none can be held out."
            )

    def prepare(self) -> None:
        """The slow checks and the downloads, for when there is something to compute."""
        s = self.s
        if any(protocol.engine == "r" for protocol in s.chosen_protocols.values()):
            bridge.versions()
        for graph in self.graphs.values():
            recipes = list(map(graph.recipe, s.models))
            for _, fault in graph.dataset.faults(any(recipe.needs_colour for recipe in recipes)):
                raise fault
            for recipe in recipes:
                recipe.check()
                for network in recipe.pretrained():
                    weights.fetch(network, s.networks.weights)

    def description(self) -> dict[str, Any]:
        s, graph = self.s, next(iter(self.graphs.values()))
        recipes = {model: graph.recipe(model) for model in s.models}
        selects = bool(self.models(graph, Factors))  # the other shortcuts touch only those models
        return {
            "study": self.name,
            "paper": self.paper,
            "settings": s.model_dump(mode="json"),
            "models": {model: MODELS.get(model, model) for model in s.models},
            "recipes": {model: type(recipe).__name__ for model, recipe in recipes.items()},
            "pretrained": {
                model: recipe.pretrained() * (s.networks.weights != "random")
                for model, recipe in recipes.items()
            },
            "made_of": {model: recipe.made_of() for model, recipe in recipes.items()},
            "baselines": [model for model, recipe in recipes.items() if recipe.is_baseline],
            "need_colour": [model for model, recipe in recipes.items() if recipe.needs_colour],
            "reference_model": self.reference_model,
            "chance_model": "majority",
            "linear_model": "pca",
            "protocols": {
                name: {
                    "shortcuts": p.shortcuts if selects else p.shortcuts[: p.ungrouped_folds],
                    "engine": p.engine,
                    "as_published": name == "paper",
                }
                for name, p in s.chosen_protocols.items()
            },
            "budget": self._budget([key for recipe in recipes.values() for key in recipe.budgets]),
            "datasets": {name: self.describe(graph) for name, graph in self.graphs.items()},
        }

    def _budget(self, of_models: list[str]) -> list[list[Any]]:
        """Each budget that matters here: its key, its value, and the study's full one."""
        full = validated(JobSettings, read_toml(PRESETS / f"{self.name}.toml")).model_dump()
        used = self.s.model_dump()
        places = [k.split(".") for k in dict.fromkeys([*self.budgets, *of_models])]
        return [[f"{table}.{k}", used[table][k], full[table][k]] for table, k in places]

    def describe(self, graph: Graph) -> dict[str, Any]:
        data = graph.dataset
        own_split = graph.n_folds == 1 and data.has_split
        return {
            "image_hash": data.image_hash,
            "label_hash": data.label_hash,
            "some_files": sorted(set(data.file_hashes("file")))[:16],
            "depth": data.depth,
            "account": {"read": data.account.read, "passed_over": data.account.omissions()},
            "synthetic": data.synthetic,
            "has_masks": any(sample.mask for sample in data.samples),
            "lone_classes": [] if own_split else _lone_classes(data),
            "folds": graph.n_folds,
            "own_split": own_split,
            "published": None,
        }
