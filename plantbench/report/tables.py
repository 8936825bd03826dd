"""metrics.csv and predictions.csv, and any table as CSV or LaTeX."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.core.blocks import Table
from plantbench.core.evaluation import Evaluation, Measured
from plantbench.core.predictor import NOVEL
from plantbench.core.results import DatasetResults
from plantbench.core.verdict import Verdict
from plantbench.report.contents import Contents

PLACE = ["dataset", "model", "protocol", "repeat"]
NO_GROUPS = "No groups were given, so this assumes that no plant was photographed twice."
# But not a negative number, with or without its interval.
FORMULA = re.compile(r"^(?=[=+\-@\t\r])(?!-[\d.]+(%| \(-?[\d.]+ to -?[\d.]+\))?$)")
LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "#$%&_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # at a row's start they would belong to the last
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"α": r"$\alpha$", "β": r"$\beta$", "ε": r"$\varepsilon$"}
)


def _repeats(data: DatasetResults) -> Iterator[tuple[str, str, int, Evaluation]]:
    for protocol in [*data.protocols, *data.transfers]:
        for model, scores in data.of(Evaluation, protocol).items():
            for repeat in range(len(scores.accuracy)):
                yield model, protocol, repeat, scores


def _measures(data: DatasetResults) -> Iterator[list[object]]:
    """Those of the data set as a whole have no model and no protocol."""
    found = []
    for path, node in sorted(data.nodes.items()):
        protocol, model, place, trial = "", "", path, list[str]()
        if path.startswith("protocols/"):
            _, protocol, model, place, *trial = path.split("/")
        measures = Measured.stored_in(node).measures if "measures" in node else {}
        for metric, value in measures.items():
            found.append(((model, protocol, ".".join([*trial, metric])), place, value))
    uses = Counter(row for row, _, _ in found)
    for (model, protocol, metric), place, value in found:
        is_taken = uses[model, protocol, metric] > 1 or metric in Evaluation.__dataclass_fields__
        yield [data.name, model, protocol, 0, f"{place}.{metric}" if is_taken else metric, value]


def _intervals(data: DatasetResults) -> Iterator[list[object]]:
    """Of the mean over all repeats."""
    for protocol in [*data.protocols, *data.transfers]:
        for model in data.of(Evaluation, protocol):
            for metric, balanced in [("accuracy", False), ("balanced_accuracy", True)]:
                low, high = data.outcomes(protocol, model, balanced).score.bounds()
                yield [data.name, model, protocol, 0, f"{metric}_low", low]
                yield [data.name, model, protocol, 0, f"{metric}_high", high]


def verdicts(contents: Contents) -> pd.DataFrame:
    rows = []
    for data in (each for each in contents.datasets if each.protocols):
        for check in contents.outline.checks:
            for found in contents.guard.taken(type(check), partial(check.verdicts, data), Verdict):
                place = [data.name, found.model, found.protocol or data.protocols[0]]
                is_doubted = found.answer == "yes" and not data.about.get("has_groups", True)
                summary = f"{found.summary} {NO_GROUPS}" if is_doubted else found.summary
                rows.append([*place, found.check, found.answer, summary])
    return pd.DataFrame(
        rows, columns=["dataset", "model", "protocol", "check", "verdict", "summary"]
    )


def metrics(datasets: list[DatasetResults]) -> pd.DataFrame:
    rows = [
        [data.name, model, protocol, repeat, metric, float(scores.by_repeat(metric)[repeat])]
        for data in datasets
        for model, protocol, repeat, scores in _repeats(data)
        for metric in scores.metrics
    ]
    rows += [row for data in datasets for row in (*_intervals(data), *_measures(data))]
    return pd.DataFrame(rows, columns=[*PLACE, "metric", "value"])


def predictions(datasets: list[DatasetResults]) -> pd.DataFrame:
    columns, frames = [*PLACE, "fold", "image", "file", "group", "label", "predicted"], []
    for data in datasets:
        for model, protocol, repeat, scores in _repeats(data):
            labels = data.labels_of(protocol)
            classes = labels.class_
            values = [data.name, model, protocol, repeat, scores.fold_of[repeat]]
            values += [np.arange(len(labels.label)), labels.file, labels.group]
            values += [classes[labels.label], classes[scores.predicted[repeat]]]
            table = dict(zip(columns, values, strict=True))
            for name, probability in zip(classes, scores.probability[repeat].T, strict=True):
                table[f"p_{name}"] = probability
            if scores.novelty is not None:
                table["unknown"] = (scores.novelty[repeat] > NOVEL).astype(int)
            frames.append(pd.DataFrame(table)[scores.fold_of[repeat] >= 0])
    return pd.concat(frames) if frames else pd.DataFrame(columns=columns)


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
