"""All the checks, as one table."""

from pathlib import Path

import pandas as pd

from plantbench.errors import InputError
from plantbench.parity import against_r, problems
from plantbench.parity.against_libraries import against_gpy, against_opencv, gpu_against_cpu
from plantbench.parity.check import Check
from plantbench.plumbing.outputs import Output
from plantbench.r import bridge
from plantbench.report.tables import write_csv


def run_checks(data: Path | None, require_r: bool) -> list[Check]:
    try:
        live = bool(bridge.versions())
    except InputError as error:
        if require_r:
            raise
        print(f"{error}\nChecking against values recorded from R instead.\n")
        live = False
    checks: list[Check] = []
    for problem in [problems.generated(), *([problems.real(data)] if data else [])]:
        checks += against_r.checks(problem, live)
        for against in (against_gpy, against_opencv, gpu_against_cpu):
            checks += against(problem)
    return checks


def _frame(checks: list[Check]) -> pd.DataFrame:
    frame = pd.DataFrame(checks).rename(columns={"name": "check"}).astype({"difference": float})
    frame.insert(5, "verdict", [check.verdict for check in checks])
    return frame


def show(checks: list[Check]) -> None:
    frame = _frame(checks)
    for column in ("difference", "tolerance"):
        frame[column] = frame[column].map("{:.2g}".format).where(frame.verdict != "not run", "")
    rows = [list(frame.columns), *frame.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def save(checks: list[Check], folder: Path) -> Path:
    with (output := Output(folder, "parity")).draft() as draft:
        write_csv(frame := _frame(checks), draft / "parity.csv")
        ran = frame[frame.verdict != "not run"].iloc[:, :3]
        output.install(draft, map(" ".join, ran.to_numpy()))
    return folder / "parity.csv"
