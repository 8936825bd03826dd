"""Running the cases: each implementation in a process of its own, one at a time, on one thread."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

from plantbench.bench.case import Case, Implementation, Trial
from plantbench.bench.stopwatch import Lap
from plantbench.errors import InputError, suggestion
from plantbench.plumbing.child import (
    KERAS,
    NO_GPU,
    ONE_THREAD,
    Child,
    ChildDied,
    ChildError,
    last_line,
)
from plantbench.plumbing.outputs import SHARED, Output

FAMILIES = (
    "files",
    "gplvm",
    "statistics",
    "networks",
    "oneclass",
    "attribution",
    "commands",
    "gpu_training",
    "gpu_studies",
)
STOPWATCH = "plantbench.bench.stopwatch"


def cases() -> Iterator[tuple[str, Case]]:
    for family in FAMILIES:
        yield from (
            (family, case) for case in import_module(f"plantbench.bench.cases.{family}").CASES
        )


def listing() -> str:
    return "\n".join(f"{case.name:38}{case.about}" for _, case in cases())


def _chosen(names: list[str]) -> list[tuple[str, Case]]:
    """A name is a case's, or any part of that between dots."""
    known = [part for _, case in cases() for part in (case.name, *case.name.split("."))]
    for name in (name for name in names if name not in known):
        raise InputError(f"There is no case {name!r}.{suggestion(name, known)} --list shows them.")
    return [(f, c) for f, c in cases() if not names or {c.name, *c.name.split(".")} & set(names)]


@cache
def _present(need: str) -> bool:
    if need == "cpu":
        return True
    if need == "gpu":
        from plantbench.plumbing.devices import gpu_available

        return gpu_available()
    if need == "R":
        from plantbench.r import bridge

        try:
            return bool(bridge.versions())
        except InputError:
            return False
    return find_spec(need) is not None


def _enough(laps: list[Lap]) -> bool:
    """Nine short laps, three of a second or so, two long ones, or one that is very long."""
    seconds = sum(lap.seconds for lap in laps)
    return seconds >= {1: 15, 2: 5}.get(len(laps), 1.5) or len(laps) == 9


class _Family:
    """Cases that share their scratch folder and their processes, and so what those have loaded."""

    def __init__(self, name: str, stack: ExitStack, log: Path, notes: list[str]) -> None:
        self.name, self.stack, self.log, self.notes = name, stack, log, notes
        self.scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.children: dict[tuple[str, str], Child] = {}

    def _note(self, words: str) -> None:
        self.notes.append(words)
        print(words, flush=True)

    def _usable(self, case: Case, named: Mapping[str, Implementation]) -> dict[str, Implementation]:
        usable = {}
        for name, each in named.items():
            if missing := [need for need in (each.device, *each.needs) if not _present(need)]:
                self._note(f"Skipped {name} in {case.name}: there is no {missing[0]}.")
            else:
                usable[name] = each
        return usable

    def _child(self, name: str, device: str) -> Child:
        if (name, device) not in self.children:
            child = Child({**ONE_THREAD, **KERAS, **(NO_GPU if device == "cpu" else {})})
            self.children[name, device] = self.stack.enter_context(closing(child))
        return self.children[name, device]

    def _laps(
        self, case: Case, usable: dict[str, Implementation], size: int
    ) -> dict[str, list[Lap]]:
        """They take turns, so that a slow spell of the machine falls on all alike."""
        laps, reference = dict[str, list[Lap]](), None
        try:
            for name, each in usable.items():
                what = self.name, case.name, name, Trial(size, self.scratch, reference), self.log
                laps[name] = [self._child(name, each.device).call(f"{STOPWATCH}:prepare", *what)]
                reference = reference if name in case.ours else laps[name][0].answer
            while waiting := [name for name in laps if not _enough(laps[name])]:
                for name in waiting:
                    child = self._child(name, usable[name].device)
                    laps[name].append(child.call(f"{STOPWATCH}:lap"))
        except (ChildError, ChildDied) as error:
            self._note(f"FAILED: {name} in {case.name} at {size}: {last_line(error)}")
            self.log.write_text(f"{self.log.read_text()}{error}\n")
            self.children.pop((name, usable[name].device)).close()
            return {}
        return laps

    def rows(self, case: Case) -> Iterator[dict[str, Any]]:
        ours = self._usable(case, case.ours)
        baselines = self._usable(case, case.baselines) if ours else {}
        for size in case.sizes:
            found = self._laps(case, usable := baselines | ours, size)
            for name, laps in found.items():
                seconds, answer = [lap.seconds for lap in laps], ""
                if baselines and name in ours:
                    theirs = [found[baseline][-1].answer for baseline in baselines]
                    same = all(case.same(laps[-1].answer, each) for each in theirs)
                    answer = "same" if same else "DIFFERS"
                line = f"{case.name:38}{size:>6} {name:16}{median(seconds):9.4f} s {answer}"
                print(line, flush=True)
                yield {
                    "case": case.name,
                    "size": size,
                    "implementation": name,
                    "device": usable[name].device,
                    "peak_mb": round(max(lap.peak_mb for lap in laps)),
                    "repeats": seconds,
                    "ours": name in ours,
                    "answer": answer,
                    **{k: getattr(case, k) for k in ("about", "unit", "floor", "goal", "limit")},
                }


def run(names: list[str], out: Path, compare: list[Path]) -> bool:
    """Whether every case ran, and gave its baseline's answer."""
    from plantbench.bench import record, report

    chosen, others = _chosen(names), [record.read(folder) for folder in compare]
    if len(others) > 2:
        raise InputError("--compare takes one run to compare with, or an old and a new one.")
    if len(others) == 2:
        print("\n".join(report.slower(*others)) or "Nothing became slower.")
        return True
    (output := Output(out, "bench")).check(record.ARCHIVE, "timings.csv", "report.html", *SHARED)
    output.claim("bench.log")
    (log := out / "bench.log").write_text("")
    rows, notes = list[dict[str, Any]](), list[str]()
    for family in FAMILIES:
        with ExitStack() as stack:
            timing = _Family(family, stack, log, notes)
            rows += [row for f, case in chosen if f == family for row in timing.rows(case)]
    if rows:
        with output.draft() as draft:
            record.write(rows, notes, draft)
            flags = report.write(record.read(draft), others[0] if others else None, draft)
            shutil.copy(log, draft)
            if earlier := output.install(draft, {row["case"] for row in rows}):
                flags.append(f"The timings that were here are kept in {earlier}.")
        print("\n".join(flags))
        print(f"Report: {out / 'report.html'}")
    return not any(row["answer"] == "DIFFERS" for row in rows) and not any(
        "FAILED" in n for n in notes
    )
