"""Results that are tables."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from plantbench.engine.result import Result, dimensions_of


def empty[R: Result](kind: type[R], **plain: object) -> R:
    """With nothing in any of its arrays."""
    ranks = {name: len(dimensions_of(kind, name).split()) for name in kind.__dataclass_fields__}
    arrays = {name: np.empty([0] * ranks[name], dtype=int) for name in ranks if name not in plain}
    return kind(**arrays, **plain)


class Rows(Result):
    """All its fields are arrays, with a row for each example."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        names = cls.__dataclass_fields__
        return cls(**{name: np.concatenate([getattr(p, name) for p in parts]) for name in names})

    def rows(self, chosen: list[int]) -> Self:
        names = self.__dataclass_fields__
        return type(self)(**{name: getattr(self, name)[chosen] for name in names})
