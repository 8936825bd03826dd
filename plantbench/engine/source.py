"""A Python file as its definitions and imports, without its comments, docstrings and layout."""

import ast
from collections import defaultdict
from collections.abc import Collection
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

ON_IMPORT = ""  # stands for the statements that act whenever the file is imported
Dotted = tuple[str, ...]


class Statements(NamedTuple):
    """What some statements say, and what they refer to."""

    text: str
    names: set[Dotted]  # each with the attributes that are taken of it
    strings: set[str]


def _is_ignored(node: ast.AST) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    is_for_a_script = isinstance(node, ast.If) and _dotted(getattr(node.test, "left", node)) == (
        "__name__",
    )
    return is_docstring or is_for_a_script or isinstance(node, ast.Import | ast.ImportFrom)


def _dotted(node: ast.AST) -> Dotted:
    """("a", "b", "c") for `a.b.c`, and empty for any other kind of expression."""
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return *owner, node.attr
    return (node.id,) if isinstance(node, ast.Name) else ()


def _read(statements: list[ast.stmt]) -> Statements:
    words, names, strings = list[str](), set[Dotted](), set[str]()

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


def _registers(decorator: ast.expr, local: Collection[str]) -> bool:
    """Whether it may put its function where other code finds it without naming it."""
    name = _dotted(decorator.func if isinstance(decorator, ast.Call) else decorator)
    return not name or name[0] in local or "register" in name[-1]


def _defined_by(statement: ast.stmt, local: Collection[str]) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        if any(_registers(decorator, local) for decorator in statement.decorator_list):
            return [statement.name, ON_IMPORT]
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
    def __init__(self, file: Path) -> None:
        self.file, body = file, ast.parse(file.read_bytes()).body
        self.root = file.parent  # where its package's imports start
        while (self.root / "__init__.py").exists():
            self.root = self.root.parent
        self.package = file.parent.relative_to(self.root).parts
        self.definitions = defaultdict[str, list[ast.stmt]](list)
        for statement in body:
            for name in _defined_by(statement, self.definitions):
                self.definitions[name].append(statement)
        self.imports = defaultdict[str, set[Dotted]](set)  # by the name that they are given here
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


@lru_cache(maxsize=1024)
def _parsed(file: Path, modified: int, size: int) -> Source:
    return Source(file)


def source_of(file: Path) -> Source:
    """As it is now."""
    status = file.stat()
    return _parsed(file, status.st_mtime_ns, status.st_size)
