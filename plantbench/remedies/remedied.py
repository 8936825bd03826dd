"""What both kinds of remedied model take from their original."""

from collections.abc import Iterable
from functools import cached_property
from typing import ClassVar, TypedDict

from plantbench.core.graph import Fold
from plantbench.core.model import Model
from plantbench.core.results import DatasetResults
from plantbench.core.settings import original_name


class Chosen(TypedDict):
    """What a fit found in its training images, and what it did."""

    background: bool
    cues: list[str]
    remedies: list[str]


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

    def try_out(self) -> None:
        if self.original.name not in self.job.models:
            self.original.try_out()

    def follows(self) -> list[str]:
        return self.original.follows()

    def seems_to_follow(self) -> list[str]:
        return self.original.seems_to_follow()

    @classmethod
    def methods(cls, data: DatasetResults, name: str) -> Iterable[str]:
        return cls.kind.methods(data, original_name(name))
