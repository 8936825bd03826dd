"""The account of a data set's folder: what was read from where, what wasn't, and what is wrong."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from plantbench.errors import InputError, printable

UNLABELLED = "Images that nothing labels"


def some_of(names: Sequence[str], most: int = 3) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


@dataclass
class Account:
    read: list[str] = field(default_factory=list)  # sentences
    passed_over: dict[str, list[str]] = field(default_factory=dict)  # by the reason
    faults: list[str] = field(default_factory=list)  # any of which stops a run

    def pass_over(self, reason: str, names: Iterable[str]) -> None:
        for name in names:
            self.passed_over.setdefault(reason, []).append(name)

    @contextmanager
    def trying(self) -> Iterator[None]:
        """A fault in here is noted, and the reading goes on."""
        try:
            yield
        except InputError as fault:
            self.faults.append(str(fault))

    def omissions(self) -> list[str]:
        """A sentence for each reason."""
        return [
            printable(f"{reason} ({len(names):,}): {some_of(names)}.")
            for reason, names in self.passed_over.items()
        ]


def refuse(faults: Iterable[str]) -> None:
    """Raise the first fault, if there is one."""
    if distinct := list(dict.fromkeys(faults)):
        first, *others = distinct
        more = f" `plantbench inspect` lists this and {len(others):,} more." if others else ""
        raise InputError(first + more)
