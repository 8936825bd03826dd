"""report.html, which needs no other file, with each of its figures and tables also as files."""

import base64
import json
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

import matplotlib
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from plantbench.report import drawing, sections, tables, words
from plantbench.report.results import DatasetResults, Results

SECTIONS = {
    module.name: import_module(f"{sections.__name__}.{module.name}")
    for module in iter_modules(sections.__path__)
}
FINDINGS = (
    "audit",
    "accuracy",
    "classes",
    "oneclass",
    "explanations",
    "decisions",
    "factors",
    "suspects",
    "planted",
)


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

    def table(self, name: str, table: words.Table) -> words.Table:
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
    templates.globals |= {"files": Files(folder), "listed": words.listed}
    with matplotlib.rc_context(drawing.STYLE):  # type: ignore[arg-type]
        return templates.get_template(template).render(**values)


def findings(data: DatasetResults) -> list[str]:
    if not data.protocols:
        return ["No model has finished all its folds, so there is nothing to compare yet."]
    return [line for name in FINDINGS for line in SECTIONS[name].findings(data)]


def write(results: Results, methods: str, folder: Path) -> None:
    tasks = results.tasks
    html = render(
        "report.html",
        folder,
        about=results.run,
        s=results.run["settings"],
        datasets=results.datasets,
        tasks=tasks,
        failed=tasks[tasks.state == "failed"].groupby("cause").name.agg(list).to_dict(),
        missing=[n for n in tasks.name[tasks.state != "done"] if n in results.run["results"]],
        settings=json.dumps(results.run["settings"], indent=2),
        methods=methods,
        findings=findings,
        **SECTIONS,
    )
    (folder / "report.html").write_text(html, encoding="utf-8")
