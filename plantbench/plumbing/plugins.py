"""Importing a user's file of models and checks, in the driver and again in each worker."""

import hashlib
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

PREFIX = "plantbench_plugin_"


def look_in(folder: str) -> None:
    """For the modules beside a plugin. Installed ones come first."""
    if folder not in sys.path:
        sys.path.append(folder)


def folders() -> list[str]:
    files = (origin(name) for name in list(sys.modules) if name.startswith(PREFIX))
    return sorted({str(Path(file).parent) for file in files})


def load_file(file: Path) -> ModuleType:
    """Once for each content, so that an edit shows, and two files of one name don't meet."""
    source = file.read_bytes()
    stamp = hashlib.sha256(bytes(file) + source).hexdigest()[:16]
    name = f"{PREFIX}{stamp}.{file.stem}"
    if name not in sys.modules:
        look_in(str(file.parent))
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        try:
            exec(compile(source, file, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def origin(module: str) -> str:
    """What another process gives to `load`, to get this module."""
    return str(sys.modules[module].__file__) if module.startswith(PREFIX) else module


def load(origin: str) -> ModuleType:
    return load_file(Path(origin)) if Path(origin).is_absolute() else import_module(origin)
