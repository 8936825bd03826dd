"""The timing report's page, and what it flags."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from plantbench.bench.record import KEY
from plantbench.report.drawing import GREEN, INK, MUTED, ORANGE, panels
from plantbench.report.page import render
from plantbench.report.words import Table

SLOWER = 1.2  # times the old median, with every new repeat slower than every old one


def _time(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def slower(old: pd.DataFrame, new: pd.DataFrame) -> list[str]:
    both = new[new.ours].merge(old, on=KEY, suffixes=("", "_old"))
    worse = both[(both.seconds > SLOWER * both.seconds_old) & (both.fastest > both.slowest_old)]
    return [
        f"SLOWER: {r['case']} at {r['size']} ({r['implementation']}) takes "
        f"{_time(r['seconds'])}, and took {_time(r['seconds_old'])}."
        for r in worse.to_dict("records")
    ]


def _target(row: dict) -> str:
    if not row["ours"]:
        return ""
    if not np.isnan(row["limit"]):
        return f"{'within' if row['seconds'] <= row['limit'] else 'MISSES'} {row['limit']:g} s"
    if np.isnan(row["floor"] + row["ratio"]):
        return ""
    if row["ratio"] >= row["goal"]:
        return f"goal of {row['goal']:g}× met"
    return f"floor of {row['floor']:g}× {'met' if row['ratio'] >= row['floor'] else 'MISSED'}"


def _table(timings: pd.DataFrame) -> Table:
    rows = [
        [
            r["case"],
            str(r["size"]),
            r["implementation"] + " (GPU)" * (r["device"] == "gpu"),
            _time(r["seconds"]),
            f"±{(r['slowest'] - r['fastest']) / r['seconds'] / 2:.0%}",
            "" if np.isnan(r["ratio"]) else f"{r['ratio']:.1f}×",
            f"{r['peak_mb']}",
            ", ".join(filter(None, [r["answer"], _target(r)])),
        ]
        for r in timings.to_dict("records")
    ]
    return Table(
        [
            "Case",
            "Size",
            "Implementation",
            "Median",
            "Spread",
            "Ratio",
            "Peak MB",
            "Answer, target",
        ],
        rows,
    )


def _curves(timings: pd.DataFrame) -> Figure | None:
    cases = [
        (name, rows)
        for name, rows in timings.groupby("case", sort=False)
        if rows["size"].nunique() > 1
    ]
    if not cases:
        return None
    figure, axes = panels(len(cases), 1.9, columns=4)
    for panel, (name, rows) in zip(axes, cases, strict=True):
        colours = {True: iter([GREEN, ORANGE, "C0"]), False: iter([INK, MUTED])}
        for implementation, own in rows.groupby("implementation", sort=False):
            colour = next(colours[bool(own.ours.iloc[0])])
            panel.loglog(
                own["size"], own.seconds, "o-", markersize=3, color=colour, label=implementation
            )
            panel.fill_between(own["size"], own.fastest, own.slowest, color=colour, alpha=0.2)
        panel.set_xticks(sizes := sorted(set(rows["size"])), list(map(str, sizes)))
        panel.xaxis.set_minor_formatter(NullFormatter())
        panel.tick_params(which="both", labelsize=6)
        panel.set_title(str(name), size=7.5)
        panel.set_xlabel(rows.unit.iloc[0], size=7)
        panel.legend(fontsize=6)
    return figure


def write(timings: pd.DataFrame, earlier: pd.DataFrame | None, folder: Path) -> list[str]:
    """Returns what it flags."""
    flags = [] if earlier is None else slower(earlier, timings) or ["Nothing became slower."]
    if (
        earlier is not None
        and earlier.attrs["hardware"]["Processor"] != timings.attrs["hardware"]["Processor"]
    ):
        flags.append("The earlier run was on another processor.")
    for row in timings.to_dict("records"):
        where = f"{row['case']} at {row['size']} ({row['implementation']})"
        flags += [f"{where}: {_target(row)}."] * ("MISS" in _target(row))
        flags += [f"{where}: its answer DIFFERS from the baseline's."] * (
            row["answer"] == "DIFFERS"
        )
    cases = timings.drop_duplicates("case")[["case", "about", "unit"]].to_numpy().tolist()
    html = render(
        "bench.html",
        folder,
        flags=flags,
        notes=timings.attrs["notes"],
        timings=_table(timings),
        curves=_curves(timings),
        cases=cases,
        hardware=Table(["", "This run"], list(map(list, timings.attrs["hardware"].items()))),
    )
    (folder / "report.html").write_text(html, encoding="utf-8")
    return flags
