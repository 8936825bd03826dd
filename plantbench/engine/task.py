"""Steps, tasks and their keys."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

# A step's result: JSON values, and arrays given as ("dimension names", array).
Output = dict[str, Any]


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, allow_nan=False).encode()).hexdigest()


def seed_for(seed: int, *coordinates: str | int) -> int:
    """A seed for one purpose, the same whatever else runs, and wherever."""
    return int(digest([seed, *coordinates])[:7], 16)


@dataclass(frozen=True)
class Step:
    """A pure function whose results are stored. Raise `version` whenever they change."""

    function: Callable[..., Output]
    version: int
    pool: str

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def address(self) -> str:
        return f"{self.function.__module__}:{self.name}"

    def pool_among(self, pools: Sequence[str]) -> str:
        """The first takes the work of any pool that is absent."""
        return self.pool if self.pool in pools else pools[0]

    def task(self, name: str, seconds: float = 0.1, /, **arguments: Any) -> "Task":
        return Task(name, self, arguments, seconds)


def step(version: int, gpu: bool = False) -> Callable[[Callable[..., Output]], Step]:
    """Declare a step. One with a `checkpoint` parameter is given a `Checkpoint`."""
    return lambda function: Step(function, version, "gpu" if gpu else "cpu")


@dataclass(frozen=True, eq=False)
class Task:
    """One call of a step.

    Its arguments are JSON values, which may hold, at any depth: `task["field"]`, which arrives as
    that value; a whole task, which arrives as a mapping that reads on demand; and `Unkeyed`.
    """

    name: str  # a path, which is also its place in results.zarr if it is published there
    step: Step
    arguments: dict[str, Any]
    seconds: float  # a rough cost on one CPU core, for ordering and for the time left

    def __getitem__(self, field: str) -> "Field":
        return Field(self, field)

    @cached_property
    def needs(self) -> list["Task"]:
        found: dict[Task, None] = {}
        substitute(self.arguments, lambda leaf: found.update(dict.fromkeys(_task_of(leaf))))
        return list(found)


@dataclass(frozen=True)
class Field:
    task: Task
    name: str


@dataclass(frozen=True)
class Unkeyed:
    """An argument that can't change the result, such as the path of data that is also hashed."""

    value: Any


class Ref(NamedTuple):
    """A stored result: its key, and a hash of each field's content."""

    key: str
    digests: dict[str, str]


@dataclass(frozen=True)
class Stored:
    """What stands for a task, or one field of it, in the arguments that go to a worker."""

    key: str
    field: str | None


def _task_of(leaf: Any) -> Iterator[Task]:
    if isinstance(leaf, Task | Field):
        yield leaf if isinstance(leaf, Task) else leaf.task


def substitute(value: Any, replace: Callable[[Any], Any]) -> Any:
    """`value` with everything that isn't a list or a dict replaced."""
    if isinstance(value, dict):
        return {name: substitute(each, replace) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [substitute(each, replace) for each in value]
    return replace(value)


def key_of(task: Task, ref_of: Callable[[Task], Ref]) -> str:
    """Hashes the step, its version, its settings and the content of its inputs."""

    def content(leaf: Any) -> Any:
        if isinstance(leaf, Field):
            return ref_of(leaf.task).digests.get(leaf.name)
        if isinstance(leaf, Task):
            return ref_of(leaf).digests
        return None if isinstance(leaf, Unkeyed) else leaf

    identity = [task.step.name, task.step.version, substitute(task.arguments, content)]
    return f"{task.step.name}-{digest(identity)[:24]}"


def bind(task: Task, ref_of: Callable[[Task], Ref]) -> dict[str, Any]:
    """The task's arguments, small enough to send to a worker."""

    def locate(leaf: Any) -> Any:
        for needed in _task_of(leaf):
            return Stored(ref_of(needed).key, leaf.name if isinstance(leaf, Field) else None)
        return leaf.value if isinstance(leaf, Unkeyed) else leaf

    return substitute(task.arguments, locate)


def with_dependencies(tasks: Iterable[Task]) -> list[Task]:
    """These tasks and all that they need, each after what it needs."""
    ordered: dict[Task, None] = {}

    def visit(task: Task) -> None:
        if task not in ordered:
            for needed in task.needs:
                visit(needed)
            ordered[task] = None

    for task in tasks:
        visit(task)
    return list(ordered)
