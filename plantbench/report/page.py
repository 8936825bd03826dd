"""report.html, which needs no other file, and the figures as PDF and PNG."""

import base64
import json
from pathlib import Path

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from plantbench.report import charts, galleries, summaries
from plantbench.report.findings import findings, listed
from plantbench.report.results import DatasetResults, Results

FIGURES = {
    "relevance": charts.relevance,
    "code-sizes": charts.code_sizes,
    "accuracy": charts.accuracy,
    "mcnemar": charts.mcnemar,
    "mutual-information": charts.mutual_information,
    "decisions-on-plant": galleries.good_decisions,
    "decisions-off-plant": galleries.suspicious_decisions,
}


def _save(figure: Figure, folder: Path, name: str) -> str:
    """Returns the PNG in base 64."""
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # laying out is slow, and once serves both formats
    figure.savefig(folder / f"{name}.pdf", dpi=200, metadata={"CreationDate": None})
    figure.savefig(folder / f"{name}.png", dpi=170)
    return base64.b64encode((folder / f"{name}.png").read_bytes()).decode()


def _figures(data: DatasetResults, folder: Path) -> dict[str, str]:
    if not data.protocols:
        return {}
    drawn = {name: draw(data) for name, draw in FIGURES.items()}
    for protocol, model in data.distinct_factors():
        drawn[f"factors-{model}-{protocol}"] = galleries.factors(data, protocol, model)
    return {n: _save(figure, folder, f"{data.name}-{n}") for n, figure in drawn.items() if figure}


def write(results: Results, folder: Path) -> None:
    (folder / "figures").mkdir()
    with matplotlib.rc_context(charts.STYLE):  # type: ignore[arg-type]
        figures = {data.name: _figures(data, folder / "figures") for data in results.datasets}
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    tasks = results.tasks
    html = templates.get_template("report.html").render(
        run=results.run,
        datasets=results.datasets,
        figures=figures,
        tasks=tasks,
        failed=tasks[tasks.state == "failed"].groupby("cause").name.agg(list).to_dict(),
        missing=[n for n in tasks.name[tasks.state != "done"] if n in results.run["results"]],
        settings=json.dumps(results.run["settings"], indent=2),
        findings=findings,
        listed=listed,
        summaries=summaries,
        decisions=galleries.Decisions.find,
        most_factors=galleries.MOST_FACTORS,
    )
    (folder / "report.html").write_text(html, encoding="utf-8")
