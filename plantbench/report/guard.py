"""A mistake in a plugin's words costs only those words, and not the whole report."""

from collections.abc import Callable, Iterable
from types import UnionType

from plantbench.errors import located
from plantbench.plumbing import plugins
from plantbench.plumbing.record import is_ours


class Guard:
    def __init__(self) -> None:
        self.faults: dict[str, None] = {}

    def taken[T](
        self, owner: type, produce: Callable[[], Iterable[T]], kind: type | UnionType = str
    ) -> list[T]:
        """What one of the `owner`'s methods yields, all of which must be of this `kind`."""
        try:
            made = produce()
            if isinstance(made, str) or made is None:
                raise TypeError(f"it must yield its parts, and not return {made!r}")
            found = list(made)
            for each in found:
                if not isinstance(each, kind):
                    raise TypeError(f"it can't yield a {type(each).__name__} there")
        except Exception as error:  # their code may raise anything
            if is_ours(owner):
                raise
            cause = located(error, tuple(map(str, plugins.folders())))
            self.faults[f"{owner.__name__} can't write its part of the report. {cause}"] = None
            return []
        return found
