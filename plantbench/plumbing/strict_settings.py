"""Settings from TOML that refuse what they don't know, in words that say what to do."""

import tomllib
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError

from plantbench.errors import InputError, suggestion


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Can't read {path}: {error}") from None


def known_keys(model: type[Settings], values: Any) -> list[str]:
    """Every dotted key that `model` knows; where tables have free names, for those in `values`."""
    keys = []
    for name, field in model.model_fields.items():
        keys.append(name)
        given = values.get(name) if isinstance(values, dict) else None
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Settings):
                free = get_origin(field.annotation) is dict
                named = given if isinstance(given, dict) else ()
                for table in [f"{name}.{each}" for each in named] if free else [name]:
                    keys += [f"{table}.{key}" for key in known_keys(kind, given)]
    return keys


def validated[S: Settings](model: type[S], values: dict[str, Any], where: str = "") -> S:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
    key = ".".join(part for part in fault["loc"] if isinstance(part, str))
    if fault["type"] == "extra_forbidden":
        value = fault["input"]
        while isinstance(value, dict) and value:
            name, value = next(iter(value.items()))
            key += f".{name}"
        hint = suggestion(key, known_keys(model, values))
        raise InputError(f"Unknown setting {key!r}{where}.{hint}")
    if fault["type"] == "value_error":
        raise InputError(f"Bad settings{where}: {fault['ctx']['error']}")
    if fault["type"] == "missing":
        raise InputError(f"The setting {key!r} is missing{where}.")
    raise InputError(f"Bad value {fault['input']!r} for {key!r}{where}. {fault['msg']}.")
