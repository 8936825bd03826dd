"""Values that can be written down, and read back by a name that holds no module path."""

from dataclasses import Field, dataclass, field
from typing import ClassVar, dataclass_transform

_KINDS: dict[str, type] = {}


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("plantbench.")


def name_of(kind: type) -> str:
    """Ours go by their class's name alone, and others' by their file's and their class's."""
    if is_ours(kind):
        return kind.__name__
    return f"{kind.__module__.rpartition('.')[2]}.{kind.__name__}"


def kind_named(name: str) -> type:
    return _KINDS[name]


def register(kind: type) -> None:
    name = name_of(kind)
    if is_ours(kind) and name in _KINDS and _KINDS[name].__module__ != kind.__module__:
        raise TypeError(f"{kind.__module__} and {_KINDS[name].__module__} both define {name}")
    _KINDS[name] = kind


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Record:
    """Each subclass is a frozen dataclass, and may be an argument of a task.

    A field with `compare=False` can't change a result, like the path of a file that is also
    hashed, so it is no part of a key. One with `repr=False` is left out of the provenance.
    """

    __dataclass_fields__: ClassVar[dict[str, Field]]

    def __init_subclass__(cls) -> None:
        register(dataclass(frozen=True)(cls))
