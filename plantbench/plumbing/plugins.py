"""Importing a job's files of models and checks, in the driver and again in each worker."""

import sys
from collections.abc import Sequence
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType

PREFIX = "plantbench_plugins."
files: list[Path] = []  # of the job that this process last loaded
_added_to_path: list[str] = []


def folders() -> list[Path]:
    """Where the modules beside them are looked for, after the installed ones."""
    return list(dict.fromkeys(file.parent for file in files))


def _lies_beside_a_plugin(name: str) -> bool:
    top, file = name.partition(".")[0], getattr(sys.modules[name], "__file__", None) or ""
    places = [folder / each for folder in folders() for each in (top, f"{top}.py")]
    return top != "plantbench" and any(Path(file).is_relative_to(place) for place in places)


def use(chosen: Sequence[Path]) -> None:
    """Forget the last job's plugins and their helpers, so that an edit to either shows."""
    for name in list(sys.modules) if files else ():
        if name.startswith(PREFIX) or _lies_beside_a_plugin(name):
            del sys.modules[name]
    sys.path[:] = [folder for folder in sys.path if folder not in _added_to_path]
    files[:] = chosen
    _added_to_path[:] = [str(folder) for folder in folders() if str(folder) not in sys.path]
    sys.path += _added_to_path
    invalidate_caches()


def module_of(file: Path) -> str:
    return PREFIX + file.stem


def load(name: str) -> ModuleType:
    """Any module, which may be a plugin that is in use."""
    for file in files:
        if name == module_of(file) and name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = str(file)
            try:
                exec(compile(file.read_bytes(), file, "exec"), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
    return sys.modules.get(name) or import_module(name)
