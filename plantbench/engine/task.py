"""Steps, which are typed functions, and tasks, which are calls of them that are yet to be made."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Final, NoReturn, cast, get_type_hints

from plantbench.engine.result import Result
from plantbench.errors import suggestion
from plantbench.plumbing.record import Record


@dataclass(frozen=True)
class Step[**P, R: Result]:
    """A pure function whose results are stored.

    One with a `checkpoint` parameter is given a `Checkpoint` that is kept on disk.
    """

    function: Callable[P, R]
    pool: str

    def __call__(self, *positional: P.args, **named: P.kwargs) -> R:
        return self.function(*positional, **named)

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def returns(self) -> type[R]:
        kind = get_type_hints(self.function).get("return")
        if not (isinstance(kind, type) and issubclass(kind, Result)):
            raise TypeError(f"the step {self.name} must say which kind of Result it returns")
        return cast(type[R], kind)

    def pool_among(self, pools: Sequence[str]) -> str:
        """The first takes the work of any pool that is absent."""
        return self.pool if self.pool in pools else pools[0]

    def task(self, name: str, seconds: float = 0.1) -> Callable[P, "Task[R]"]:
        """Call what this returns as you would call the step."""

        if "<locals>" in self.function.__qualname__:
            raise TypeError(f"the step {self.name} must be defined at the top level of its file")

        def make(*positional: P.args, **named: P.kwargs) -> Task[R]:
            return Task(name, self, self.signature.bind(*positional, **named).arguments, seconds)

        return make


def step[**P, R: Result](function: Callable[P, R]) -> Step[P, R]:
    return Step(function, "cpu")


def gpu_step[**P, R: Result](function: Callable[P, R]) -> Step[P, R]:
    """It runs on a GPU, where the cluster has any."""
    return Step(function, "gpu")


class Task[R: Result]:
    """Its arguments are JSON values, records and other tasks' results, nested to any depth."""

    def __init__(
        self, name: str, step: Step[..., R], arguments: Mapping[str, object], seconds: float
    ) -> None:
        self.name = name  # a path, which is also its place in results.zarr if it is published
        self.step: Final = step  # so that a task of a special result is also one of a general one
        self.arguments = arguments
        self.seconds = seconds  # a rough cost on one CPU core, for ordering and for the time left
        self.parts = list(parts_of(arguments))
        self.needs = needed_by(self.parts)

    def __repr__(self) -> str:
        return f"Task({self.name!r})"

    @property
    def result(self) -> R:
        """A stand-in for its result. Give it, or a field of it, to another task."""
        return cast(R, Promise(self))


@dataclass(frozen=True)
class Promise:
    """A task's result, or one field of that, or one row or entry of the field.

    Its own names start with an underscore, since all others stand for the result's fields.
    """

    _task: Task[Result]
    _field: str | None = None
    _row: int | str | None = None

    def __getattr__(self, name: str) -> "Promise":
        if name.startswith("_"):
            raise AttributeError(name)
        if self._field is not None:
            self._too_soon()
        kind = self._task.step.returns
        if name not in kind.__dataclass_fields__:
            hint = suggestion(name, list(kind.__dataclass_fields__))
            raise AttributeError(f"{kind.__name__} has no field {name!r}.{hint}")
        return Promise(self._task, name)

    def __getitem__(self, row: int | str) -> "Promise":
        if self._field is None or self._row is not None or not isinstance(row, int | str):
            self._too_soon()
        return Promise(self._task, self._field, row)

    def _too_soon(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(f"the result of {self._task.name} has no value yet. Give it to a step")

    __bool__ = __iter__ = __len__ = __array__ = _too_soon


def parts_of(value: object) -> Iterator[Promise | Record]:
    """The promises and records in an argument. Raises TypeError for what can't be in one."""
    if isinstance(value, Promise):
        yield value
    elif isinstance(value, Record):
        yield value
        yield from parts_of([getattr(value, each.name) for each in fields(value)])
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            if not isinstance(each, str | int | float | None):
                yield from parts_of(each)
    elif not isinstance(value, str | int | float | None):
        raise TypeError(
            f"a task can't take a {type(value).__name__}, only JSON values, records and results"
        )


def needed_by(parts: Iterable[Promise | Record]) -> list[Task[Result]]:
    return list(dict.fromkeys(part._task for part in parts if isinstance(part, Promise)))


def with_dependencies(
    tasks: Iterable[Task[Result]], finished: Collection[str] = ()
) -> list[Task[Result]]:
    """These tasks and all that they need, each after what it needs.

    Those whose names are among the `finished` need nothing.
    """
    ordered: dict[Task[Result], None] = {}

    def visit(task: Task[Result]) -> None:
        if task not in ordered:
            for needed in () if task.name in finished else task.needs:
                visit(needed)
            ordered[task] = None

    for task in tasks:
        visit(task)
    for name, count in Counter(task.name for task in ordered).items():
        if count > 1:
            raise ValueError(f"two different tasks are named {name}")
    return list(ordered)
