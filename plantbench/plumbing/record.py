"""Values that can be written down, and read back by a name that holds no module path."""

from dataclasses import Field, dataclass, field
from typing import ClassVar, dataclass_transform

_KINDS: dict[str, type] = {}


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("plantbench.")


def name_of(kind: type) -> str:
    """Ours go by their class's name alone, and others' by their module's and their class's."""
    return kind.__name__ if is_ours(kind) else f"{kind.__module__}.{kind.__name__}"


def kind_named(name: str) -> type:
    return _KINDS[name]


def register(kind: type) -> None:
    name = name_of(kind)
    if kind.__qualname__ != kind.__name__:
        raise TypeError(f"{kind.__name__} must be defined at the top level of its file")
    if name in _KINDS and _KINDS[name].__module__ != kind.__module__:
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
