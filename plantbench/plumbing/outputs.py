"""Which files are plantbench's own. It changes no others, and reads none of its own as data.

Each command keeps a hidden mark in its output folder, which lists what it wrote there.
"""

import hashlib
import json
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from plantbench.errors import InputError

MARK = ".plantbench-{}.json"
SHARED = ("figures", "tables")  # folders in which people keep files of their own beside ours
EARLIER = "earlier"
TABLES = ("metrics.csv", "predictions.csv", "verdicts.csv")
REPORT = ("results.zarr", *TABLES, "methods.txt", "report.html", *SHARED)

# Format 1 has no marks. Its folders are known by a file and a phrase in that, and hold these.
UNMARKED = {
    "store": ("store/status.json", '"waiting_for"', "store synthetic-field"),
    "run": (
        "results.zarr/zarr.json",
        '"plantbench":',
        "results.zarr metrics.csv predictions.csv methods.txt report.html figures/* tables/*",
    ),
    "predict": ("predictions.csv", "file,model,predicted,probability", "predictions.csv maps"),
    "inspect": (
        "inspection.html",
        "<title>plantbench:",
        "inspection.html figures/contact-sheet.* tables/classes.*",
    ),
    "parity": ("parity.csv", "difference,tolerance", "parity.csv"),
    "bench": (
        "timings.zarr/zarr.json",
        '"hardware":',
        "timings.zarr timings.csv bench.log report.html figures/curves.* tables/timings.* "
        "tables/hardware.*",
    ),
}
MARKS = {MARK.format(name) for name in UNMARKED}
TELLING = MARKS | {file.partition("/")[0] for file, _, _ in UNMARKED.values()}


def first_unused(parent: Path) -> Path:
    return next(path for number in count(1) if not (path := parent / str(number)).exists())


def own_names(folder: Path) -> set[str]:
    """The names in `folder` under which any command keeps its output."""
    return {path.partition("/")[0] for name in UNMARKED for path in Output(folder, name).files}


def _is_inside(name: str) -> bool:
    """A folder may have come from anyone, and its marks with it."""
    return not {"", ".", ".."} & set(name.split("/"))


def _digest(path: Path) -> str:
    if path.suffix == ".log":  # which is written as the work goes
        return ""
    if path.is_dir():
        names = sorted(
            str(each.relative_to(path)) for each in path.rglob("[!.]*") if each.is_file()
        )
        return hashlib.sha256(ascii(names).encode()).hexdigest()
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _contents(folder: Path) -> list[str]:
    """Each file in the shared folders, and all else by its name."""
    paths = (p for each in folder.iterdir() for p in _members(each))
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def _members(path: Path) -> list[Path]:
    return list(path.iterdir()) if path.name in SHARED and path.is_dir() else [path]


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Or none."""
    with ExitStack() as undo:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()


class Output:
    """What one command has written into one folder."""

    def __init__(self, folder: Path, command: str) -> None:
        self.folder, self.command = folder, command
        self._mark, self._drafts = folder / MARK.format(command), f".plantbench-{command}-draft-"
        self.files: dict[str, str] = {}  # each one's hash, where that is known
        self.results: list[str] = []  # names for what those files hold
        try:
            marked = json.loads(self._mark.read_text())
            self.files = {name: each for name, each in marked["files"].items() if _is_inside(name)}
            self.results = marked["results"]
        except (FileNotFoundError, NotADirectoryError, ValueError):
            self._recognise()

    def _recognise(self) -> None:
        file, phrase, patterns = UNMARKED[self.command]
        try:
            if phrase.encode() not in (self.folder / file).read_bytes():
                return
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return
        self.results = ["unknown"]
        for path in (path for pattern in patterns.split() for path in self.folder.glob(pattern)):
            record = self.folder / "store" / f"{path.parent.name}.json"  # of a run's figures
            listed = self.command == "run" and path.parent != self.folder and record.exists()
            if not listed or path.name in json.loads(record.read_text()):
                self.files[path.relative_to(self.folder).as_posix()] = ""

    def _save(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self._mark.with_suffix(f".{uuid.uuid4().hex}")
        partial.write_text(json.dumps({"files": self.files, "results": self.results}))
        partial.replace(self._mark)

    def _is_foreign(self, name: str) -> bool:
        path = self.folder / name
        return (path.exists() or path.is_symlink()) and name not in self.files

    def check(self, *names: str) -> None:
        """Raise InputError if writing under these names would touch what isn't ours."""
        for name in filter(self._is_foreign, names):
            if name not in SHARED or not (self.files or name in own_names(self.folder)):
                raise InputError(
                    f"{self.folder / name} would be overwritten, and it isn't this command's own. "
                    "Choose another --out."
                )

    def claim(self, *names: str) -> None:
        """Mark these names as ours, before anything is written under them."""
        self.check(*names)
        if not self._mark.exists() or set(names) - self.files.keys():
            self.files = dict.fromkeys(names, "") | self.files
            self._save()

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A hidden folder to write into, and then to `install`."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            prefix=self._drafts, dir=self.folder, ignore_cleanup_errors=True
        ) as scratch:
            yield Path(scratch)

    def remove_drafts(self) -> None:
        """Those that killed processes left. No other may be writing one."""
        for abandoned in self.folder.glob(f"{self._drafts}*"):
            shutil.rmtree(abandoned)

    def install(self, draft: Path, results: Iterable[str]) -> Path | None:
        """Put the draft's files in place of the former ones.

        If that would lose one of the former `results`, or an edit to a file, the former files
        move to a new folder, which is returned.
        """
        self.check(*(name.partition("/")[0] for name in _contents(draft)))
        new = [name for name in _contents(draft) if not self._is_foreign(name)]
        hashes, results = {name: _digest(draft / name) for name in new}, sorted(results)
        former = {name: each for name, each in self.files.items() if (self.folder / name).exists()}
        edited = any(known not in ("", _digest(self.folder / n)) for n, known in former.items())
        is_kept = bool(edited or (former and set(self.results) - set(results)))
        # They go there in any case, so that no moment's failure can lose them.
        had_earlier = (self.folder / EARLIER).exists()
        aside = Output(first_unused(self.folder / EARLIER), self.command)
        if former:
            aside.files, aside.results = former, self.results
            aside._save()
        self.claim(*new)
        try:
            _move_all(
                [(self.folder / name, aside.folder / name) for name in former]
                + [(draft / name, self.folder / name) for name in new]
            )
            self.files, self.results = hashes, results
            self._save()
        finally:
            is_empty = not any((aside.folder / name).exists() for name in former)
            if former and (is_empty or (self.files is hashes and not is_kept)):
                shutil.rmtree(aside.folder)
                if not had_earlier:
                    aside.folder.parent.rmdir()
        return aside.folder if is_kept else None
