"""A list that moves to a temporary file once it is too large for memory."""

import pickle
from collections.abc import Iterable, Sequence
from tempfile import SpooledTemporaryFile
from typing import Any, Self

IN_MEMORY = 2**28  # bytes


class Shelf[T](Sequence[T]):
    def __init__(self, items: Iterable[T]) -> None:
        self._file = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._starts: list[int] = []
        for item in items:
            self._starts.append(self._file.tell())
            pickle.dump(item, self._file)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: Any) -> Any:
        self._file.seek(self._starts[index])
        return pickle.load(self._file)
