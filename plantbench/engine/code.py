"""The version of a function or a class: a hash of its code, and of all the code that it names.

The source is read and never imported. Comments, docstrings, layout and the places of files don't
count. Installed libraries aren't followed, nor is the engine, which changes no numbers.
"""

import ast
import hashlib
import re
import sys
from collections import defaultdict
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

HOME = Path(__file__).parent.parent
ADDRESS = re.compile(r"(plantbench[\w.]+):(\w+)")  # of a function that a child process calls
SCRIPT = re.compile(r"\w+\.R")
EVERYTHING, ON_IMPORT = "*", ""  # stand for a module's definitions, and for its other statements


class Statements(NamedTuple):
    """What some statements say, and what they refer to."""

    text: str
    names: set[tuple[str, ...]]  # each with the attributes that are taken of it
    strings: set[str]


def _is_ignored(node: ast.AST) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Import | ast.ImportFrom)


def _dotted(node: ast.AST) -> tuple[str, ...]:
    """("a", "b", "c") for `a.b.c`, and empty for any other kind of expression."""
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return *owner, node.attr
    return (node.id,) if isinstance(node, ast.Name) else ()


def _read(statements: list[ast.stmt]) -> Statements:
    words, names, strings = list[str](), set[tuple[str, ...]](), set[str]()

    def visit(node: object) -> None:
        if isinstance(node, list):
            for each in node:
                visit(each)
        elif not isinstance(node, ast.AST):
            if node is not None:
                words.append(repr(node))
        elif name := _dotted(node):
            names.add(name)
            words.append(".".join(name))
        elif isinstance(node, ast.Constant):
            words.append(repr(node.value))
            if isinstance(node.value, str):
                strings.add(node.value)
        elif not _is_ignored(node):
            words.append(type(node).__name__)
            for part in node._fields:
                value = getattr(node, part, None)
                if value is not None and value != []:  # each Python adds some that are empty
                    words.append(part)
                    visit(value)
            words.append("end")

    visit(statements)
    return Statements(" ".join(words), names, strings)


def _defined_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
        return [statement.target.id]
    if isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Name):
        return [target.id] if len(statement.targets) == 1 else [ON_IMPORT]
    if isinstance(statement, ast.Assign) and isinstance(target, ast.Tuple):
        return [each.id if isinstance(each, ast.Name) else ON_IMPORT for each in target.elts]
    return [ON_IMPORT]


def _imports_in(body: list[ast.stmt]) -> list[ast.Import | ast.ImportFrom]:
    """At any depth. It passes over expressions, which are most of a file."""
    found, waiting = [], list[ast.AST](body)
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Import | ast.ImportFrom):
            found.append(node)
        for part in ("body", "orelse", "finalbody", "handlers", "cases"):
            waiting += getattr(node, part, [])
    return found


class Source:
    """One file's definitions, and what its imports call by which name."""

    def __init__(self, file: Path) -> None:
        self.file, body = file, ast.parse(file.read_bytes()).body
        packages = [each for each in file.parents if (each / "__init__.py").exists()]
        self.root = packages[-1].parent if packages else file.parent  # where imports start
        self.package = file.parent.relative_to(self.root).parts
        self.definitions = defaultdict[str, list[ast.stmt]](list)
        for statement in body:
            for name in _defined_by(statement):
                self.definitions[name].append(statement)
        self.imports = defaultdict[str, set[tuple[str, ...]]](set)
        for node in _imports_in(body):
            self._add_import(node)
        self.statements = cache(lambda name: _read(self.definitions.get(name, [])))

    def _add_import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            path = tuple(alias.name.split("."))
            if isinstance(node, ast.Import):
                self.imports[alias.asname or path[0]].add(path if alias.asname else path[:1])
                continue
            start = self.package[: len(self.package) + 1 - node.level] if node.level else ()
            module = tuple(node.module.split(".")) if node.module else ()
            self.imports[alias.asname or alias.name].add((*start, *module, alias.name))

    def find(self, path: tuple[str, ...]) -> tuple[Path, tuple[str, ...]] | None:
        """The file that a dotted path leads into, and the rest of it. None for a library's."""
        if path[0] == HOME.name:
            return _locate(HOME.parent, path)
        is_installed = self.root.name.endswith("-packages") or self.root == HOME.parent
        return None if is_installed and path[:1] != self.package[:1] else _locate(self.root, path)


@cache
def _locate(root: Path, path: tuple[str, ...]) -> tuple[Path, tuple[str, ...]] | None:
    for length in range(len(path), 0, -1):
        place = root.joinpath(*path[:length])
        for file in (place / "__init__.py", place.parent / f"{place.name}.py"):
            if file.is_file():
                return file, path[length:]
    return None


@lru_cache(maxsize=1024)
def _parsed(file: Path, modified: int, size: int) -> Source:
    return Source(file)


class Reach:
    """All the code that some definitions name, directly or not."""

    def __init__(self) -> None:
        self.texts = set[str]()
        self.definitions = set[tuple[Path, str]]()
        self._sources = dict[Path, Source]()
        self._followed = set[tuple[Path, tuple[str, ...]]]()

    def follow(self, file: Path, name: tuple[str, ...]) -> None:
        """`name` is one that this file uses. If it is empty, all of the file counts."""
        if (file, name) in self._followed:
            return
        self._followed.add((file, name))
        if file not in self._sources:
            if file.is_relative_to(HOME / "engine") or file == HOME / "__init__.py":
                return
            status = file.stat()
            self._sources[file] = _parsed(file, status.st_mtime_ns, status.st_size)
        source = self._sources[file]
        for each in [ON_IMPORT, name[0]] if name else [ON_IMPORT, *source.definitions]:
            if each in source.definitions:
                self._take(source, each)
        for path in source.imports.get(name[0], ()) if name else ():
            if found := source.find((*path, *name[1:])):
                self.follow(*found)
            else:
                self.texts.add(f"{name[0]} is {'.'.join(path)}")

    def _take(self, source: Source, name: str) -> None:
        if (source.file, name) in self.definitions:
            return
        self.definitions.add((source.file, name))
        statements = source.statements(name)
        self.texts.add(statements.text)
        for each in statements.names:
            self.follow(source.file, each)
        for path in source.imports.get(EVERYTHING, ()):
            if found := source.find(path[:-1]):
                self.follow(*found)
        for text in statements.strings:
            if address := ADDRESS.fullmatch(text):
                if found := source.find((*address[1].split("."), address[2])):
                    self.follow(*found)
            elif SCRIPT.fullmatch(text) and (script := source.file.with_name(text)).is_file():
                self.texts.add(script.read_text("utf-8"))


def reach(module: str, name: str) -> Reach:
    found = Reach()
    found.follow(Path(str(sys.modules[module].__file__)), (name,))
    return found


def version_on_disk(module: str, name: str) -> str:
    """Of a definition at the top of an imported module, as its files are now."""
    texts = sorted(filter(None, reach(module, name).texts))
    return hashlib.sha256("\n".join(texts).encode(errors="surrogatepass")).hexdigest()[:16]


version = cache(version_on_disk)  # as they were when this process first asked
