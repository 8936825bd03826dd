"""The benchmark with known truth: planted artefacts, who leans on them and who finds them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from plantbench.report.results import DatasetResults
from plantbench.report.sections.explanations import TITLES
from plantbench.report.words import Table, listed, percent

CLEAR_LEAN = 0.1


def trials(data: DatasetResults) -> pd.DataFrame:
    """A row for each artefact, rate and model."""
    chosen = data.run["settings"]["planted"]
    rows = [
        {
            "artefact": kind,
            "rate": rate,
            "model": model,
            "affected": node.attrs["affected"],
            **node.attrs["measures"],
        }
        for kind in dict.fromkeys(chosen["artefacts"])
        for rate in sorted(set(chosen["rates"]))
        for model, node in data.main(f"planted/{kind}_{100 * rate:g}").items()
    ]
    return pd.DataFrame(rows)


def findings(data: DatasetResults) -> Iterator[str]:
    if (table := trials(data)).empty:
        return
    worst = table.loc[table.groupby("model", sort=False).lean.idxmax()].to_dict("records")
    fooled = [
        row for row in worst if row["lean"] - row["lean_margin"] > 0 and row["lean"] >= CLEAR_LEAN
    ]
    if fooled:
        each = [f"{data.title(r['model'])} ({r['lean']:.0%}, by a {r['artefact']})" for r in fooled]
        yield (
            "Planted in one class, an artefact drew images of other "
            f"classes to it in {listed(each)}."
        )
    if unsupervised := [
        data.title(r["model"]) for r in fooled if r["model"] in data.main("background_factors")
    ]:
        yield (
            f"So learning factors without labels is no safeguard, as {listed(unsupervised)} showed."
        )


def leaning(data: DatasetResults) -> Table | None:
    rows = [
        [
            f"{row['artefact']} in {row['rate']:.0%}",
            data.title(row["model"]),
            f"{100 * row['lean']:.1f} ± {100 * row['lean_margin']:.1f}",
            f"{row.get('ranking_auroc', np.nan):.3f}".replace("nan", "–"),
            str(row["affected"]),
        ]
        for row in trials(data).to_dict("records")
    ]
    return (
        Table(
            ["Artefact", "Model", "Lean (points)", "Ranking's AUROC", "Affected test images"], rows
        )
        if rows
        else None
    )


def found_by(data: DatasetResults, model: str) -> Table | None:
    table = trials(data)
    methods = [method for method in TITLES if f"on_artefact.{method}" in table]
    if (
        not methods
        or (own := table[(table.model == model) & table["on_artefact.chance"].notna()]).empty
    ):
        return None
    header = [f"{kind} in {rate:.0%}" for kind, rate in zip(own.artefact, own.rate, strict=True)]
    return Table(
        ["Method", *header], [[TITLES[m], *map(percent, own[f"on_artefact.{m}"])] for m in methods]
    )
