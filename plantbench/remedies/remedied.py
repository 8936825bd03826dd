"""What both kinds of remedied model take from their original."""

from collections.abc import Iterable
from functools import cached_property
from typing import ClassVar, TypedDict, cast

from plantbench.core.evaluation import Evaluation
from plantbench.core.graph import Fold
from plantbench.core.model import Model
from plantbench.core.results import DatasetResults
from plantbench.core.settings import original_name


class Chosen(TypedDict):
    """What a fit found in its training images, and what it did."""

    background: bool
    cues: list[str]
    remedies: list[str]


def choices_of(data: DatasetResults, model: str, *protocols: str) -> list[Chosen]:
    """Of each fit under these protocols, or by default under any."""
    found = (
        data.of(Evaluation, each).get(model)
        for each in protocols or [*data.protocols, *data.transfers]
    )
    fits = [fit for scores in found if scores for repeat in scores.fitted for fit in repeat]
    return [cast(Chosen, fit["remedy"]) for fit in fits]


class Remedied(Model):
    kind: ClassVar[type[Model]]  # the original's

    @cached_property
    def original(self) -> Model:
        return self.kind(self.graph, original_name(self.name))

    def has_predictor(self, fold: Fold) -> bool:
        return self.original.has_predictor(fold)

    def seed(self, fold: Fold) -> int:
        return self.original.seed(fold)

    def pretrained(self) -> list[str]:
        return self.original.pretrained()

    def made_of(self) -> list[str]:
        return self.original.made_of()

    def follows(self) -> list[str]:
        return self.original.follows()

    def seems_to_follow(self) -> list[str]:
        return self.original.seems_to_follow()

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterable[str]:
        return cls.kind.methods(data, original_name(name))

    @classmethod
    def caveats(cls, data: DatasetResults, name: str) -> Iterable[str]:
        return cls.kind.caveats(data, name)
