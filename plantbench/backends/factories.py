"""What builds a network: one of our functions, or a user's that is named `module:function`."""

import ast
import hashlib
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import field
from importlib.machinery import PathFinder
from pathlib import Path
from pkgutil import resolve_name

from plantbench.errors import InputError
from plantbench.plumbing.record import Record

_imported: dict[str, str] = {}  # each address's identity


def _source_files(module: str, folders: list[str]) -> list[Path]:
    """Of the package that holds `module`. Nothing is imported."""
    name = module.partition(".")[0]
    # An editable install has a finder of its own.
    found = (finder.find_spec(name, None) for finder in sys.meta_path)
    spec = PathFinder.find_spec(name, folders) or next(filter(None, found), None)
    if spec and spec.submodule_search_locations:
        return sorted(f for p in spec.submodule_search_locations for f in Path(p).rglob("*.py"))
    origin = spec and spec.origin
    return [Path(origin)] if origin and origin.endswith(".py") else []


def _imported_by(file: Path) -> set[str]:
    """The packages."""
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}.") from None
    names = [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
    names += [n.module for n in nodes if isinstance(n, ast.ImportFrom) and n.module]
    return {name.partition(".")[0] for name in names}


def _sources(address: str, folders: list[str]) -> dict[str, list[Path]]:
    """By package: the factory's, and those in `folders` that it imports, directly or not."""
    module = address.partition(":")[0]
    if not (files := _source_files(module, folders)):
        raise InputError(f"There is no module {module!r} in {' or '.join(folders)}, nor installed.")
    sources = {module.partition(".")[0]: files.copy()}
    for file in files:  # which grow
        for name in sorted(_imported_by(file) - {"plantbench", *sources}):
            if PathFinder.find_spec(name, folders):
                sources[name] = _source_files(name, folders)
                files += sources[name]
    return sources


def code_hash(address: str, folders: list[str]) -> str:
    files = (file for package in _sources(address, folders).values() for file in package)
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


class Factory(Record):
    """Builds a network, or a function, of RGB images in [0, 1]. What it builds may be kept."""

    shape: tuple[int, int]  # the images' height and width

    def build(self, *n_classes: int) -> Callable:
        """A classifier is told how many classes there are, and an extractor is not."""
        raise NotImplementedError


class UserFactory(Factory):
    address: str  # module:function
    options: str  # JSON
    identity: str  # of its code
    folders: tuple[str, ...] = field(compare=False)  # where to look before the installed packages

    def imports(self) -> set[str]:
        """The packages that its code names."""
        sources = _sources(self.address, list(self.folders)).values()
        return {name for files in sources for file in files for name in _imported_by(file)}

    @contextmanager
    def function(self) -> Iterator[Callable]:
        """A user's code is imported anew if it has been edited since this process last did."""
        folders = list(self.folders)
        if code_hash(self.address, folders) != self.identity:
            raise InputError(f"The code of {self.address} has changed since the run began.")
        if _imported.get(self.address) != self.identity:
            packages, _imported[self.address] = _sources(self.address, folders), self.identity
            for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
                if not name.startswith(("plantbench", "keras", "tensorflow", "torch", "timm")):
                    del sys.modules[name]
        before, sys.path = sys.path, folders + sys.path
        try:
            yield resolve_name(self.address)
        finally:
            sys.path = before

    def build(self, *n_classes: int) -> Callable:
        with self.function() as build:
            return build((*self.shape, 3), *n_classes, **json.loads(self.options))
