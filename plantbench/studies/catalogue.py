"""All the models and checks there are: those in `models/` and `checks/`, and a job's plugins."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from pydantic import create_model

from plantbench.core.check import Check
from plantbench.core.model import Model
from plantbench.core.settings import SettingsTable
from plantbench.errors import InputError, located
from plantbench.models.own.settings import JobWithOwnModels
from plantbench.plumbing import plugins
from plantbench.plumbing.record import is_ours

HOME = Path(__file__).parent.parent
PLACES = ("[!_]*.py", "*/model.py", "*/check.py")


def _defined[T: (Model, Check)](module: ModuleType, base: type[T]) -> Iterator[type[T]]:
    """The subclasses with a name of their own. Any others are there to be built on."""
    for each in vars(module).values():
        if isinstance(each, type) and issubclass(each, base) and "name" in vars(each):
            yield each


def _added[T: (Model, Check)](
    known: dict[str, type[T]], module: ModuleType, base: type[T]
) -> dict[str, type[T]]:
    found = dict(known)
    for kind in _defined(module, base):
        if found.setdefault(kind.name, kind) is not kind:
            what = base.__name__.lower()
            raise InputError(f"{module.__file__}: there already is a {what} {kind.name!r}.")
    return found


@dataclass(frozen=True)
class Catalogue:
    models: dict[str, type[Model]]
    checks: dict[str, type[Check]]

    def including(self, module: ModuleType) -> Self:
        return type(self)(_added(self.models, module, Model), _added(self.checks, module, Check))

    @cached_property
    def settings(self) -> type[JobWithOwnModels]:
        """Those of every job, with the tables of these models and checks."""
        owners: list[type[Model] | type[Check]] = [*self.models.values(), *self.checks.values()]
        tables = {key: field.annotation for key, field in JobWithOwnModels.model_fields.items()}
        added: dict[str, type[SettingsTable]] = {}
        for table in (table for owner in owners for table in owner.tables):
            has_defaults = not any(each.is_required() for each in table.model_fields.values())
            if not hasattr(table, "key") or not has_defaults:
                raise InputError(f"{table.__name__} needs a `key`, and a default for each setting.")
            if table.key not in tables:
                tables[table.key] = added[table.key] = table
            elif tables[table.key] is not table:
                raise InputError(f"{table.__name__}: there already is a setting {table.key!r}.")
        fields: dict[str, Any] = {key: (table, table()) for key, table in added.items()}
        return create_model("Job", __base__=JobWithOwnModels, **fields)


@cache
def built_in() -> Catalogue:
    found = Catalogue({}, {})
    for folder in ("models", "checks", "remedies"):
        for file in sorted(file for place in PLACES for file in (HOME / folder).glob(place)):
            parts = file.relative_to(HOME.parent).with_suffix("").parts
            found = found.including(import_module(".".join(parts)))
    return found


@contextmanager
def blaming_plugins(files: Sequence[str]) -> Iterator[None]:
    """With plugins, any error is most likely the user's to mend, so it gets one line."""
    try:
        yield
    except Exception as error:  # their code may raise anything
        if isinstance(error, InputError) or not files:
            raise
        raise InputError(f"A plugin fails. {located(error, tuple(files))}") from error


def with_plugins(files: Sequence[str]) -> Catalogue:
    found, paths = built_in(), [Path(file) for file in dict.fromkeys(files)]
    plugins.use(paths)
    for file in paths:
        if not file.is_file():
            raise InputError(f"There is no plugin at {file}.")
        if [other.stem for other in paths].count(file.stem) > 1:
            raise InputError(f"Two plugins are called {file.name}. Rename one.")
        with blaming_plugins([str(file)]):
            module = plugins.load(plugins.module_of(file))
        found = found.including(module)
        if not _has_any(module):
            raise InputError(f"The plugin {file} has no Model or Check with a `name`.")
    return found


def _has_any(module: ModuleType) -> bool:
    """Of its own, or from a package of the user's."""
    kinds = [*_defined(module, Model), *_defined(module, Check)]
    return not all(map(is_ours, kinds))
