"""What a study may ask of a model."""

from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar

from plantbench.backends import weights
from plantbench.core.evaluation import Evaluation, evaluation
from plantbench.core.graph import Fold, Graph, place_of
from plantbench.core.predictor import Fit, Predictor, predictions
from plantbench.core.results import DatasetResults, path_of
from plantbench.core.settings import SettingsTable
from plantbench.core.words import Citation
from plantbench.engine.result import Result
from plantbench.engine.task import Step, Task

# What a user would take to be for any network that trains.
FOR_NETWORKS = ("training", "networks.width", "networks.size", "networks.batch_size")


class Model:
    """One kind of classifier, on one data set. It makes tasks, and computes nothing itself."""

    name: str  # as a job lists it
    title: ClassVar[str]
    tables: ClassVar[Sequence[type[SettingsTable]]] = ()  # of the settings that it follows
    budgets: ClassVar[Sequence[str]] = ()  # the settings to show beside the full study's
    citations: ClassVar[Sequence[Citation]] = ()
    is_baseline: ClassVar[bool] = False  # then it has no predictor
    learns_factors: ClassVar[bool] = False  # then all of a protocol's leaks touch it
    trains_a_network: ClassVar[bool] = False
    map_cost: ClassVar[int] = 1  # the audit ranks so many times fewer of its maps
    uses_pixels: ClassVar[bool] = False  # the first paper's small images

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name, self.job = graph, name, graph.job
        self._evaluations: dict[str, Task[Evaluation]] = {}

    # Tasks

    def predictor(self, fold: Fold) -> Predictor:
        """Fitted to the fold's training images, as an argument for any task."""
        raise NotImplementedError(f"{type(self).__name__} has no method `predictor`")

    def has_predictor(self, fold: Fold) -> bool:
        return not self.is_baseline

    def fit(self, fold: Fold) -> Task[Fit]:
        """Its predictions for the fold's test images."""
        predict = self.graph.task(predictions, fold.path(self.name), self.graph.n_images * 0.01)
        return predict(self.predictor(fold), self.graph.view, fold.split.test)

    def tested_on(self, other: Graph, fold: Fold) -> Task[Fit]:
        """Its predictions for all the images of another data set."""
        predict = other.task(predictions, fold.path(self.name), other.n_images * 0.03)
        return predict(self.predictor(fold), other.view)

    def seed(self, fold: Fold) -> int:
        return self.graph.seed(self.name, *fold.coordinates)

    def finding[**P, R: Result](
        self,
        step: Step[P, R],
        seconds: float = 0.1,
        protocol: str | None = None,
        place: str | None = None,
    ) -> Callable[P, Task[R]]:
        """A task about this model, whose result the report gets from `of` or `main`."""
        protocol = protocol or self.graph.main_protocol
        path = path_of(protocol, self.name, place or place_of(step))
        return self.graph.task(step, path, seconds)

    def evaluation(self, protocol: str) -> Task[Evaluation]:
        if protocol not in self._evaluations:
            repeats = [self.graph.folds(protocol, each) for each in range(self.job.cv.repeats)]
            self._evaluations[protocol] = self.finding(evaluation, protocol=protocol)(
                self.graph.labels.result,
                splits=[[fold.split for fold in folds] for folds in repeats],
                fits=[[self.fit(fold).result for fold in folds] for folds in repeats],
            )
        return self._evaluations[protocol]

    # What it needs

    @property
    def needs_colour(self) -> bool:
        return self.uses_pixels and self.job.images.colour == "excess_green"

    def pretrained(self) -> list[str]:
        """The networks whose weights it needs."""
        return []

    def made_of(self) -> list[str]:
        """The identities of what it takes from outside plantbench: weights, and users' code."""
        return [weights.identity(each, self.job.networks.weights) for each in self.pretrained()]

    def try_out(self) -> None:
        """Raise InputError if it can't work. Called only when there is something to compute."""

    # Settings

    def follows(self) -> list[str]:
        """The settings, or whole tables, that decide it or that it already is as they say."""
        images = self.job.images
        decided = {
            "images.size": self.uses_pixels,
            "images.colour": self.uses_pixels or images.colour == "rgb",
            "images.pad": not (self.uses_pixels and images.pad),
            "networks.weights": self.pretrained() or self.job.networks.weights == "random",
        }
        return [*(table.key for table in self.tables), *(key for key in decided if decided[key])]

    def seems_to_follow(self) -> list[str]:
        """The settings that a user would take to be for this model."""
        if self.is_baseline:
            return []
        own = [self.name, f"model.{self.name}", "images"]
        return [*own, *FOR_NETWORKS] if self.trains_a_network else own

    # The report, which is written without the data

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterable[str]:
        """Its sentences of the methods paragraph."""
        return ()

    @classmethod
    def caveats(cls, data: DatasetResults, name: str) -> Iterable[str]:
        """What a reader must know about its scores."""
        return ()
