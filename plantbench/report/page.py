"""report.html, which needs no other file, with each of its figures and tables also as files."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from plantbench.core.blocks import Block, Details, NamedTable, Plot, Table
from plantbench.core.check import Check
from plantbench.core.results import DatasetResults
from plantbench.core.words import listed
from plantbench.report import drawing, tables, times
from plantbench.report.contents import Contents


@dataclass(frozen=True)
class Files:
    """Saves what a template shows."""

    folder: Path

    def figure(self, name: str, figure: Figure) -> str:
        """Returns the PNG in base 64."""
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # laying out is slow, and once serves both formats
        figure.savefig(self._path("figures", name, "pdf"), dpi=200, metadata={"CreationDate": None})
        figure.savefig(
            png := self._path("figures", name, "png"), dpi=150, pil_kwargs={"compress_level": 3}
        )
        return base64.b64encode(png.read_bytes()).decode()

    def table(self, name: str, table: Table) -> Table:
        tables.write_csv(
            pd.DataFrame(table.rows, columns=table.header), self._path("tables", name, "csv")
        )
        self._path("tables", name, "tex").write_text(tables.latex(table), encoding="utf-8")
        return table

    def _path(self, kind: str, name: str, suffix: str) -> Path:
        return self.folder / kind / f"{name}.{suffix}"


def render(template: str, folder: Path, **values: Any) -> str:
    """Any page in the report's style. Its figures and tables go into `folder`.

    The template must call whatever draws a figure, since the style holds only in here.
    """
    for kind in ("figures", "tables"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"files": Files(folder)}
    with matplotlib.rc_context(drawing.STYLE):  # type: ignore[arg-type]
        return templates.get_template(template).render(**values)


def _findings(contents: Contents, data: DatasetResults) -> Iterator[str]:
    if not data.protocols:
        yield "No model has finished all its folds, so there is nothing to compare yet."
        return
    for check in contents.outline.checks:
        yield from contents.guard.taken(type(check), partial(check.findings, data))
    if lone := data.about["lone_classes"]:
        yield (
            f"{listed(lone)}: all images lie in one group, so a grouped split never both trains on "
            "the class and tests it."
        )
    if data.unused:
        yield (
            f"{data.unused} training images were left out, because each shares a group or a "
            "photograph with a test image."
        )
    for name, model in contents.outline.models.items():
        yield from contents.guard.taken(model, partial(model.caveats, data, name))


def _section(check: Check, data: DatasetResults, saved: set[tuple[type, str]]) -> Iterator[Block]:
    """`saved` has the figures and tables so far, since their names are also those of files."""
    for block in check.section(data):
        for each in block.blocks if isinstance(block, Details) else [block]:
            if isinstance(each, Plot | NamedTable):
                if (type(each), each.name) in saved or not re.fullmatch(r"[\w. -]+", each.name):
                    raise ValueError(f"the name {each.name!r} is taken, or can't be a file's")
                saved.add((type(each), each.name))
        yield block


def _blocks(contents: Contents, data: DatasetResults) -> Iterator[Block]:
    saved: set[tuple[type, str]] = set()
    for check in contents.outline.checks:
        yield from contents.guard.taken(type(check), partial(_section, check, data, saved), Block)


def write(contents: Contents, methods: str, folder: Path) -> None:
    outline, run, tasks = contents.outline, contents.run, contents.tasks
    failed, published = defaultdict[str, list[str]](list), set(run["results"])
    for task in tasks:
        if task.state == "failed":
            failed[task.cause].append(task.name)
    budget = [
        [key, str(used), "the same" if used == full else str(full)]
        for key, used, full in run["budget"]
    ]
    html = render(
        "report.html",
        folder,
        outline=outline,
        run=run,
        datasets=contents.datasets,
        tasks=tasks,
        failed=failed,
        missing=[task.name for task in tasks if task.state != "done" and task.name in published],
        findings=partial(_findings, contents),
        blocks=partial(_blocks, contents),
        budget=Table(["Setting", "This run", "The full study"], budget),
        budgets_differ=any(used != full for _, used, full in run["budget"]),
        settings=json.dumps(run["settings"], indent=2),
        methods=methods,
        times=times,
        version=contents.library_versions()["plantbench"],
        faults=contents.guard.faults,
    )
    (folder / "report.html").write_text(html, encoding="utf-8")
