"""metrics.csv and predictions.csv, and any table as CSV or LaTeX."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from plantbench.report.results import DatasetResults, Results
from plantbench.report.words import Table
from plantbench.steps.fitted import NOVEL

PLACE = ["dataset", "model", "protocol", "repeat"]
FORMULA = re.compile(r"^(?=[=+\-@\t\r])(?!-[\d.]+(%| ± [\d.]+)?$)")  # but not a negative number
LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "#$%&_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # at a row's start they would belong to the last
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"α": r"$\alpha$", "β": r"$\beta$", "ε": r"$\varepsilon$"}
)


def _evaluations(results: Results) -> Iterator[tuple[DatasetResults, list, xr.Dataset]]:
    for data in results.datasets:
        for protocol in data.protocols:
            for model, scores in data.of(protocol, "evaluation").items():
                for repeat in range(scores.sizes["repeat"]):
                    yield data, [data.name, model, protocol, repeat], scores.isel(repeat=repeat)


def metrics(results: Results) -> pd.DataFrame:
    rows = [
        [*place, metric, float(scores[metric])]
        for _, place, scores in _evaluations(results)
        for metric in scores.attrs["metrics"]
    ]
    for data in results.datasets:
        for path, node in sorted(data.nodes.items()):
            for metric, value in node.attrs.get("measures", {}).items():
                _, protocol, model, _, *trial = path.split("/")
                rows.append([data.name, model, protocol, 0, ".".join([*trial, metric]), value])
    return pd.DataFrame(rows, columns=[*PLACE, "metric", "value"])


def predictions(results: Results) -> pd.DataFrame:
    columns = [*PLACE, "fold", "image", "file", "group", "label", "predicted"]
    frames = [pd.DataFrame(columns=columns)]
    for data, place, scores in _evaluations(results):
        classes, files, groups = (
            np.array(data.labels[c].values.tolist()) for c in ("class", "file", "group")
        )
        values = [*place, scores.fold_of.values, np.arange(len(files)), files, groups]
        values += [classes[data.labels.label.values], classes[scores.predicted.values]]
        probabilities = {
            f"p_{c}": p for c, p in zip(classes, scores.probability.values.T, strict=True)
        }
        frame = pd.DataFrame(dict(zip(columns, values, strict=True)) | probabilities)
        if "novelty" in scores:
            frame["unknown"] = (scores.novelty.values > NOVEL).astype(int)
        frames.append(frame[frame.fold >= 0])
    return pd.concat(frames[1:] or frames)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = table.select_dtypes(exclude="number").astype(str)
    safe = {str(name): text[name].str.replace(FORMULA, "'", regex=True) for name in text}
    table.assign(**safe).to_csv(path, index=False)


def latex(table: Table) -> str:
    """A tabular for the booktabs package."""

    def line(cells: list[str]) -> str:
        return " & ".join(" ".join(cell.split()).translate(LATEX) for cell in cells) + r" \\"

    columns = "l" + "r" * (len(table.header) - 1)
    body = [r"\toprule", line(table.header), r"\midrule", *map(line, table.rows), r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}", ""])
