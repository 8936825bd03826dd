"""All that a report is made from: what the study says of itself, and what its run has found."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from plantbench import __version__
from plantbench.core.check import Check
from plantbench.core.description import AboutRun
from plantbench.core.model import Model
from plantbench.core.results import DatasetResults
from plantbench.core.settings import JobSettings
from plantbench.core.words import Citation
from plantbench.report.guard import Guard


class Outline(NamedTuple):
    question: str
    subject: str
    paper: Citation | None
    settings: JobSettings
    models: Mapping[str, type[Model]]
    checks: Sequence[Check]


class TaskRow(NamedTuple):
    """A row of `_tasks` in results.zarr."""

    name: str
    step: str
    state: str
    key: str
    cause: str
    needs: str  # names, a line each
    versions: str  # of libraries, a line each
    seconds: float = float("nan")
    worker: str = ""
    device: str = ""
    started: str = ""


class Contents(NamedTuple):
    outline: Outline
    run: AboutRun
    datasets: list[DatasetResults]
    tasks: list[TaskRow]
    guard: Guard

    def library_versions(self) -> dict[str, str]:
        """Those that computed the results. A resumed run may have used several of one."""
        found = defaultdict[str, set[str]](set)
        for line in {line for task in self.tasks for line in task.versions.splitlines()}:
            library, _, version = line.partition(" ")
            found[library].add(version)
        found.setdefault("plantbench", {__version__})
        return {library: " and ".join(sorted(each)) for library, each in found.items()}
