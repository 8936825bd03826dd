"""What a step returns, and how that is stored and read back."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from functools import cache, partial
from typing import TYPE_CHECKING, ClassVar, Self, dataclass_transform, get_type_hints

import numpy as np

from plantbench.plumbing.record import register

# As the store takes a result: JSON values, and arrays given as ("dimension names", array).
Output = dict[str, object]
Arrays = dict[str, np.ndarray]  # a field of this type is stored as FIELD_KEY for each key


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class Result:
    """Each subclass is a frozen dataclass, whose fields are arrays or JSON values.

    An array names its dimensions, like `Annotated[np.ndarray, "image feature"]`. Any that it
    leaves unnamed are numbered. `class_` is stored as `class`.
    """

    __dataclass_fields__: ClassVar[dict[str, Field]]
    place: ClassVar[str] = ""  # the end of its path in results.zarr, if it is published there

    def __init_subclass__(cls) -> None:
        register(dataclass(frozen=True, kw_only=True, eq=False)(cls))
        for each in fields(cls):
            if each.name in vars(cls):
                delattr(cls, each.name)  # its default, which would hide what is stored

    @classmethod
    def stored_in(cls, source: Mapping[str, object]) -> Self:
        """It reads a field each time that it is asked for, and so takes no memory."""
        result = object.__new__(cls)
        vars(result)["_source"] = source
        return result

    if not TYPE_CHECKING:  # or mypy would accept any name

        def __getattr__(self, name: str) -> object:
            if name not in self.__dataclass_fields__:
                raise AttributeError(f"{type(self).__name__} has no field {name!r}")
            return read_field(type(self), name, vars(self)["_source"])


_hints: Callable[[type], dict[str, object]] = cache(partial(get_type_hints, include_extras=True))


def dimensions_of(kind: type[Result], name: str) -> str:
    return " ".join(getattr(_hints(kind)[name], "__metadata__", ()))


def stored_names(kind: type[Result], name: str, present: Iterable[str]) -> list[str]:
    """Those among the `present` ones under which this field is stored."""
    if _hints(kind)[name] == Arrays:
        return [each for each in present if each.startswith(f"{name}_")]
    return [each for each in present if each == name.rstrip("_")]


def read_field(kind: type[Result], name: str, source: Mapping[str, object]) -> object:
    stored = stored_names(kind, name, source)
    if _hints(kind)[name] == Arrays:
        return {each.removeprefix(f"{name}_"): source[each] for each in stored}
    declared = kind.__dataclass_fields__[name]
    if not stored and declared.default is None:
        return None
    if not stored and declared.default_factory is not MISSING:
        return declared.default_factory()
    return source[name.rstrip("_")]


def _with_dimensions(name: str, array: object, named: str = "") -> tuple[str, np.ndarray]:
    values, dimensions = np.asarray(array), named.split()
    dimensions += [f"{name}_{axis}" for axis in range(len(dimensions), values.ndim)]
    return " ".join(dimensions), values


def output_of(result: Result) -> Output:
    output: Output = {}
    for declared in fields(result):
        value, hint = getattr(result, declared.name), _hints(type(result))[declared.name]
        name, dimensions = declared.name.rstrip("_"), dimensions_of(type(result), declared.name)
        if value is None:
            if declared.default is not None:
                output[name] = None
        elif hint == Arrays:
            output |= {f"{name}_{key}": _with_dimensions(key, each) for key, each in value.items()}
        elif dimensions or isinstance(value, np.ndarray):
            output[name] = _with_dimensions(name, value, dimensions)
        else:
            output[name] = _plain(value)
    return output


def _plain(value: object) -> object:
    """With Python's numbers in place of NumPy's, and lists in place of tuples."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.item() if isinstance(value, np.generic) else value
