"""The version of a function or a class: a hash of its code, and of all the code that it names.

The source is read and never imported. Comments, docstrings, layout and the places of files don't
count. Installed libraries aren't followed, nor is the engine, which only carries numbers.
"""

import hashlib
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import plantbench
from plantbench.engine.source import ON_IMPORT, Dotted, Source, source_of
from plantbench.errors import InputError
from plantbench.plumbing import plugins

HOME = Path(__file__).parent.parent
ADDRESS = re.compile(r"(plantbench[\w.]+):(\w+)")  # of a function that a child process calls
SCRIPT = re.compile(r"\w+\.R")
Definition = tuple[Source, str]


def _locate(root: Path, path: Dotted) -> tuple[Path, Dotted] | None:
    """The file that a dotted path leads into, and the rest of the path."""
    for length in range(len(path), 0, -1):
        place = root.joinpath(*path[:length])
        for file in (place / "__init__.py", place.parent / f"{place.name}.py"):
            if file.is_file():
                return file, path[length:]
    return None


class Code:
    """It reads each file once, so all its answers are of one moment."""

    def __init__(self, with_plantbench: bool = True) -> None:
        """Without, plantbench counts as one more library."""
        self._with_plantbench = with_plantbench
        self._source, self._locate = cache(source_of), cache(_locate)
        self._described, self.version = cache(self._describe), cache(self._version)

    def _find(self, source: Source, path: Dotted) -> tuple[Path, Dotted] | None:
        """None for what a library has."""
        if path[0] == HOME.name:
            if path[1:] and path[1] in plantbench.HOMES:  # like pb.attribute
                path = (HOME.name, *plantbench.HOMES[path[1]].split("."), *path[1:])
            is_followed = self._with_plantbench and path[1:2] != ("engine",)
            found = self._locate(HOME.parent, path) if is_followed else None
            return None if found and found[0] == HOME / "__init__.py" else found
        if source.root == HOME.parent and source.package[:1] == (HOME.name,):
            return None
        is_installed = source.root.name.endswith("-packages")
        own = [source.root] if path[:1] == source.package[:1] or not is_installed else []
        beside = [found for root in plugins.folders() if (found := self._locate(root, path))]
        if len(set(beside)) > 1:
            raise InputError(
                f"Python can import only one of {beside[0][0]} and {beside[1][0]}. Rename one."
            )
        return next(filter(None, [*beside, *(self._locate(root, path) for root in own)]), None)

    def _meanings(
        self, source: Source, name: Dotted, seen: frozenset = frozenset()
    ) -> Iterator[Definition | str]:
        """The definitions that a name stands for in this file, or else a library's dotted path.

        An empty name is the whole file.
        """
        if (source, name) in seen:
            return
        if name:
            paths = [(*path, *name[1:]) for path in source.imports.get(name[0], ())]
            paths += [(*path[:-1], *name) for path in source.imports.get("*", ())]
            if name[0] in source.definitions:
                yield source, name[0]
        else:
            paths = [path for imported in source.imports.values() for path in imported]
            yield from ((source, each) for each in source.definitions)
        for path in paths:
            if found := self._find(source, path):
                file, rest = found
                rest = () if rest == ("*",) else rest
                yield from self._meanings(self._source(file), rest, seen | {(source, name)})
            else:
                yield ".".join(path)

    def _describe(self, source: Source, name: str) -> tuple[str, list[Definition]]:
        """A definition's text with what each name in it means, and the others that it needs."""
        statements, needed = source.statements(name), [(source, ON_IMPORT)]
        meanings = {used: list(self._meanings(source, used)) for used in statements.names}
        for text in statements.strings:
            if address := ADDRESS.fullmatch(text):
                found = self._find(source, (*address[1].split("."), address[2]))
                meanings[(address[2],)] = [(self._source(found[0]), address[2])] if found else []
            elif SCRIPT.fullmatch(text) and (script := source.file.with_name(text)).is_file():
                meanings[(text,)] = [script.read_text("utf-8")]
        if name == ON_IMPORT and not source.file.is_relative_to(HOME):
            imported = (self._find(source, p) for each in source.imports.values() for p in each)
            theirs = [file for file, _ in filter(None, imported) if not file.is_relative_to(HOME)]
            needed += [(self._source(file), ON_IMPORT) for file in theirs]

        lines = []
        for used, found_for_it in meanings.items():
            for meaning in found_for_it:
                if not isinstance(meaning, str):
                    needed.append(meaning)
                    meaning = meaning[0].statements(meaning[1]).text
                lines.append(f"{'.'.join(used)} is {_hash(meaning)}")
        return "\n".join([statements.text, *sorted(lines)]), needed

    def reach(self, module: str, name: str) -> dict[Definition, str]:
        """All that a definition at the top of an imported module needs, with the text of each."""
        start = self._source(Path(str(sys.modules[module].__file__)))
        found, waiting = dict[Definition, str](), [(start, name)]
        while waiting:
            if (definition := waiting.pop()) not in found:
                found[definition], needed = self._described(*definition)
                waiting += needed
        return found

    def _version(self, module: str, name: str) -> str:
        return _hash("\n".join(sorted(set(self.reach(module, name).values()) - {""})))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def own_version(kind: type) -> str:
    """Of a plugin's class, whichever plantbench it runs on."""
    return Code(with_plantbench=False).version(kind.__module__, kind.__name__)
