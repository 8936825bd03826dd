"""The timing report's page, and what it flags."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from plantbench.bench.record import KEY
from plantbench.core.blocks import Table
from plantbench.report.drawing import GREEN, INK, MUTED, ORANGE, panels
from plantbench.report.page import render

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
        return "goal met"
    return "floor met" if row["ratio"] >= row["floor"] else f"MISSES {row['floor']:g}×"


def _table(timings: pd.DataFrame) -> Table:
    """A row for each of our timings, beside its best baseline's."""

    def spread(r: dict) -> str:
        half_range = (r["slowest"] - r["fastest"]) / r["seconds"] / 2
        return _time(r["seconds"]) + (f" ±{half_range:.0%}" if half_range else ", once")

    best_last = timings[~timings.ours].sort_values("seconds", ascending=False)
    theirs = {(r["case"], r["size"]): r for r in best_last.to_dict("records")}
    rows = []
    for r in timings[timings.ours].to_dict("records"):
        way = r["implementation"].removeprefix("plantbench").strip("_")
        baseline = theirs.get((r["case"], r["size"]))
        rows.append(
            [
                r["case"] + f" ({way})" * bool(way),
                str(r["size"]),
                spread(r),
                f"{baseline['implementation']}: {spread(baseline)}" if baseline else "",
                f"{r['ratio']:.1f}×" if baseline else "",
                str(r["peak_mb"]) + (f" / {baseline['peak_mb']}" if baseline else ""),
                "DIFFERS" if r["answer"] == "DIFFERS" else _target(r),
            ]
        )
    return Table(["Case", "Size", "Ours", "Baseline", "Ratio", "Peak MB", "Target"], rows)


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
        low, high = panel.get_ylim()
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 50 * low else (1,)))
        panel.yaxis.set_major_formatter("{x:g}")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_minor_formatter(NullFormatter())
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
    cases = (
        timings.drop_duplicates("case")[["case", "about", "unit", "floor", "goal"]]
        .fillna(0)
        .to_dict("records")
    )
    html = render(
        "bench.html",
        folder,
        flags=flags,
        notes=timings.attrs["notes"],
        timings=_table(timings),
        curves=partial(_curves, timings),
        cases=cases,
        hardware=Table(["", "This run"], list(map(list, timings.attrs["hardware"].items()))),
    )
    (folder / "report.html").write_text(html, encoding="utf-8")
    return flags
