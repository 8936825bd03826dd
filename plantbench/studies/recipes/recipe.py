"""What a study may ask of a model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from plantbench.engine.task import Field, Task, Unkeyed
from plantbench.models import weights
from plantbench.steps import classify, frozen
from plantbench.studies.settings import Protocol

if TYPE_CHECKING:
    from plantbench.studies.graph import Graph


class Part(NamedTuple):
    """Which images a fit trains on and is tested on."""

    home: str  # of its tasks, with {} for the model
    protocol: Protocol
    fold: Field
    test_fold: int
    coordinates: tuple  # for seeds; not the protocol, so that equal splits share their fits

    @property
    def sides(self) -> dict[str, Any]:
        return {"fold": self.fold, "test_fold": self.test_fold}


class Recipe:
    budgets: ClassVar[Sequence[str]] = ()  # the settings to show beside the paper's
    tables: ClassVar[Sequence[str]] = ()  # of the settings that it follows
    trains_a_network: ClassVar[bool] = False
    is_baseline: ClassVar[bool] = False  # then it can't label a new image
    uses_pixels: ClassVar[bool] = False  # the first paper's small images

    def __init__(self, graph: "Graph", model: str) -> None:
        self.graph, self.model, self.s = graph, model, graph.s

    @property
    def needs_colour(self) -> bool:
        return self.uses_pixels and self.s.images.colour == "excess_green"

    def follows(self) -> list[str]:
        """The settings, or whole tables, that decide it or that it already is as they say."""
        s = self.s
        decided = {
            "images.size": self.uses_pixels,
            "images.colour": self.uses_pixels or s.images.colour == "rgb",
            "images.pad": not (self.uses_pixels and s.images.pad),
            "networks.weights": self.pretrained() or s.networks.weights == "random",
        }
        return [*self.tables, *(key for key, holds in decided.items() if holds)]

    def seems_to_follow(self) -> list[str]:
        """The settings that a user would take to be for this model."""
        if self.is_baseline:
            return []
        general = ["training", "networks.width", "networks.size", "networks.batch_size"]
        return [
            self.model,
            f"model.{self.model}",
            "images",
            *(general if self.trains_a_network else ()),
        ]

    def pretrained(self) -> list[str]:
        """The networks whose weights it needs."""
        return []

    def made_of(self) -> list[str]:
        """The identities of what it takes from outside plantbench: weights, and users' code."""
        return [weights.identity(network, self.s.networks.weights) for network in self.pretrained()]

    def check(self) -> None:
        """Raise InputError if it can't work. Called only when there is something to compute."""

    def fit(self, part: Part) -> Task:
        raise NotImplementedError

    def classifier(self, part: Part) -> dict[str, Any]:
        """An argument from which a step restores that fit, as a `steps.fitted.Classifier`."""
        raise NotImplementedError

    def name(self, part: Part, *below: str) -> str:
        return "/".join([part.home.format(self.model), *below])

    def seed(self, part: Part) -> int:
        return self.graph.seed(self.model, *part.coordinates)

    def labelled(self, part: Part) -> dict[str, Any]:
        return {"label": self.graph.label, "group": self.graph.group, **part.sides}

    def built_in(
        self, address: str, shape: list[int], weights_of: str = "", **options: Any
    ) -> dict[str, Any]:
        """Describes a `models.factories.Factory` of ours, perhaps with a network's weights."""
        source = self.s.networks.weights
        return {
            "address": f"plantbench.models.{address}",
            "shape": shape,
            "options": options,
            "identity": weights.identity(weights_of, source) if weights_of else "",
            "places": Unkeyed({"weights": source} if weights_of else {}),
        }

    def extracted(self, owner: str, factory: dict[str, Any], pixel_seconds: float) -> list[Task]:
        """The shards of what an extractor's factory makes of the images."""
        graph, seconds = self.graph, factory["shape"][0] * factory["shape"][1] * pixel_seconds
        return [
            graph.task(
                frozen.extract,
                f"models/{owner}/features/{number}",
                len(graph.shards[number]) * seconds,
                images=images,
                factory=factory,
            )
            for number, images in enumerate(graph.images(factory["shape"]))
        ]


class Majority(Recipe):
    is_baseline = True

    def fit(self, part: Part) -> Task:
        return self.graph.task(
            classify.majority, self.name(part), label=self.graph.label, **part.sides
        )
