"""Results that are tables."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from plantbench.engine.result import Result, dimensions_of


class Rows(Result):
    """All its fields are arrays, with a row for each example."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        names = cls.__dataclass_fields__
        return cls(**{name: np.concatenate([getattr(p, name) for p in parts]) for name in names})

    @classmethod
    def empty(cls) -> Self:
        ranks = {name: len(dimensions_of(cls, name).split()) for name in cls.__dataclass_fields__}
        return cls(**{name: np.empty([0] * rank) for name, rank in ranks.items()})

    def rows(self, chosen: list[int]) -> Self:
        names = self.__dataclass_fields__
        return type(self)(**{name: getattr(self, name)[chosen] for name in names})
