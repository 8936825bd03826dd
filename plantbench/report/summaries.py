"""The page's tables, as rows of text under a header."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from plantbench.engine.progress import duration
from plantbench.report.charts import ALPHA
from plantbench.report.findings import p_text
from plantbench.report.results import DatasetResults


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def scores(data: DatasetResults, protocol: str) -> Table:
    header = [
        "Model",
        "Accuracy",
        "Balanced accuracy",
        "Log loss",
        "Calibration error",
        "Mutual information",
    ]
    rows = []
    for model in data.ranking(protocol):
        node = data.of(protocol, "evaluation")[model]
        mean = {name: float(node[name].mean()) for name in node.attrs["metrics"]}
        rows.append(
            [
                data.title(model),
                f"{mean['accuracy']:.1%} ± {100 * node.attrs['accuracy_margin']:.1f}",
                f"{mean['balanced_accuracy']:.1%}",
                f"{mean['log_loss']:.3f}",
                f"{mean['calibration_error']:.1%}",
                f"{mean['mutual_information']:.2f} bits",
            ]
        )
    return Table(header, rows)


def pairs(data: DatasetResults, protocol: str) -> Table:
    rows = [
        [
            f"{data.title(better)} over {data.title(worse)}",
            f"{100 * row['difference']:.1f} ± {100 * row['margin']:.1f}",
            p_text(row["p"]),
            f"{np.sum(row['mcnemar_p'] < ALPHA)} of {len(row['mcnemar_p'])} repeats",
        ]
        for (better, worse), row in data.comparisons(protocol).items()
    ]
    return Table(["Pair", "Lead (points)", "Corrected t-test, p", "McNemar rejects in"], rows)


def against_published(data: DatasetResults) -> Table | None:
    """The paper's figures, ours under its protocol, and ours under the protocols with no leak."""
    kinds = data.run["protocols"]
    shown = [p for p in data.protocols if kinds[p]["as_published"]]
    if not data.about["published"] or not shown:
        return None
    shown += [p for p in data.protocols if not kinds[p]["shortcuts"]]

    def obtained(protocol: str, model: str, figure: str) -> object:
        if figure in ("features", "which"):
            node = data.of(protocol, "factors").get(model)
            kept = None if node is None else node.factor.values.tolist()
            return len(kept) if kept and figure == "features" else kept
        node = data.of(protocol, "evaluation").get(model)
        return None if node is None else float(node[figure].mean())

    figures: dict[str, tuple[str, Callable[..., str]]] = {
        "accuracy": ("accuracy", "{:.2%}".format),
        "mutual_information": ("mutual information (bits)", "{:.2f}".format),
        "features": ("features selected", str),
        "which": ("which features", lambda numbers: " ".join(map(str, numbers))),
    }
    rows = []
    for model, published in data.about["published"]["models"].items():
        for figure, value in published.items() if model in data.run["models"] else ():
            name, text = figures[figure]
            values = [value, *(obtained(protocol, model, figure) for protocol in shown)]
            rows.append(
                [f"{data.title(model)}: {name}", *("–" if v is None else text(v) for v in values)]
            )
    return Table(["", "Published", *map(data.protocol_title, shown)], rows)


def budget(run: dict) -> Table:
    rows = [
        [key, str(used), "the same" if used == paper else str(paper)]
        for key, used, paper in run["budget"]
    ]
    return Table(["Setting", "This run", "The paper"], rows)


def time_by_step(tasks: pd.DataFrame) -> Table:
    done = tasks[tasks.state == "done"].drop_duplicates("key")
    steps = sorted(done.groupby("step"), key=lambda item: -item[1].seconds.sum())
    rows = [
        [
            str(step),
            str(len(part)),
            duration(part.seconds.sum()),
            ", ".join(sorted(set(part.device))),
        ]
        for step, part in steps
    ]
    return Table(["Step", "Tasks", "Worker time", "Device"], rows)
