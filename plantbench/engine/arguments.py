"""Arguments as JSON: to hash into a key, to send to a worker, and to keep as a fitted model."""

import json
from collections.abc import Callable, Mapping
from dataclasses import Field, fields
from typing import NamedTuple, cast

from plantbench.engine.code import Code
from plantbench.engine.digest import digest
from plantbench.engine.result import Result, read_field, stored_names
from plantbench.engine.task import Promise, Task
from plantbench.plumbing.record import Record, kind_named, name_of

RECORD, STORED = "$record", "$stored"


class Ref(NamedTuple):
    """A stored result: its key, and a hash of each field's content."""

    key: str
    digests: dict[str, str]


RefOf = Callable[[Task[Result]], Ref]


class Outside(Record):
    """An argument through which a step reads files. All that descend from it name its hashes."""

    hashes: tuple[str, ...]


def _as_json(
    value: object, promised: Callable[[Promise], object], wanted: Callable[[Field], bool]
) -> object:
    if isinstance(value, Promise):
        return promised(value)
    if isinstance(value, Record):
        own = {each.name: getattr(value, each.name) for each in fields(value) if wanted(each)}
        value = {RECORD: name_of(type(value)), **own}
    if isinstance(value, dict):
        return {name: _as_json(each, promised, wanted) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each, promised, wanted) for each in value]
    return value


def definitions_of(task: Task[Result]) -> list[tuple[str, str]]:
    """The module and name of its step, and of each kind of record or result that it is given."""
    kinds = (p._task.step.returns if isinstance(p, Promise) else type(p) for p in task.parts)
    named = {(kind.__module__, kind.__name__): None for kind in kinds}
    return [(task.step.function.__module__, task.step.name), *named]


def version_of(definitions: list[tuple[str, str]], code: Code) -> str:
    return digest([code.version(module, name) for module, name in definitions])[:16]


def key_of(task: Task[Result], version: str, ref_of: RefOf) -> str:
    """Hashes the task's code, its settings and the content of the inputs that it is given."""

    def content(promise: Promise) -> object:
        digests = ref_of(promise._task).digests
        if promise._field is None:
            return digests
        names = stored_names(promise._task.step.returns, promise._field, digests)
        return [[digests[name] for name in sorted(names)], promise._row]

    # As text, which keeps a dict's order: that can be the order of a result's columns.
    arguments = json.dumps(_as_json(dict(task.arguments), content, lambda each: each.compare))
    return f"{task.step.name}-{digest([version, arguments])[:24]}"


def written(value: object, ref_of: RefOf) -> object:
    """Whole, but with results by their keys. `read_back` undoes it."""

    def place(promise: Promise) -> object:
        kind, key = name_of(promise._task.step.returns), ref_of(promise._task).key
        return {STORED: [key, kind, promise._field, promise._row]}

    return _as_json(value, place, lambda each: True)


def described(value: object, ref_of: RefOf) -> object:
    """For people to read, in a result's provenance."""

    def path(promise: Promise) -> str:
        steps = ref_of(promise._task).key, promise._field, promise._row
        return "/".join(str(each) for each in steps if each is not None)

    return _as_json(value, path, lambda each: each.repr)


def read_back(value: object, stored: Callable[[str], Mapping[str, object]]) -> object:
    """Lists come back as tuples, so that a record can be hashed. `stored` opens a key."""
    if isinstance(value, list):
        return tuple(read_back(each, stored) for each in value)
    if not isinstance(value, dict):
        return value
    if STORED in value:
        key, name, field, row = value[STORED]
        kind = cast(type[Result], kind_named(name))
        if field is None:
            return kind.stored_in(stored(key))
        found = read_field(kind, field, stored(key))
        return found if row is None else cast(list, found)[row]
    parts = {name: read_back(each, stored) for name, each in value.items() if name != RECORD}
    return kind_named(value[RECORD])(**parts) if RECORD in value else parts
