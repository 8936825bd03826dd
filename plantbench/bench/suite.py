"""Running the cases: each implementation in a process of its own, one at a time, on one thread."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from plantbench.bench.case import Case, Trial
from plantbench.child import ONE_THREAD, KERAS, Child, ChildDied, ChildError, last_line
from plantbench.errors import InputError
from plantbench.strict_settings import suggestion

FAMILIES = ("files", "gplvm", "statistics", "networks", "oneclass", "attribution", "commands")


def cases() -> Iterator[tuple[str, Case]]:
    for family in FAMILIES:
        yield from (
            (family, case) for case in import_module(f"plantbench.bench.cases.{family}").CASES
        )


def listing() -> str:
    return "\n".join(f"{case.name:34}{case.about}" for _, case in cases())


def _chosen(names: list[str]) -> list[tuple[str, Case]]:
    """A name is a case's, or the part before its dot."""
    known = [part for _, case in cases() for part in (case.name, case.name.partition(".")[0])]
    for name in (name for name in names if name not in known):
        raise InputError(f"There is no case {name!r}.{suggestion(name, known)} --list shows them.")
    return [
        (f, c) for f, c in cases() if not names or {c.name, c.name.partition(".")[0]} & set(names)
    ]


@cache
def _present(need: str) -> bool:
    if need == "gpu":
        from plantbench.devices import gpu_available

        return gpu_available()
    if need == "R":
        from plantbench.r import bridge

        try:
            return bool(bridge.versions())
        except InputError:
            return False
    return find_spec(need) is not None


def _time_family(
    family: str, chosen: list[Case], log: Path, notes: list[str]
) -> Iterator[dict[str, Any]]:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        children = dict[str, Child]()
        for case in chosen:
            usable = {**case.baselines, **case.ours}
            for name, each in list(usable.items()):
                if missing := [need for need in each.needs if not _present(need)]:
                    notes.append(f"Skipped {name} in {case.name}: there is no {missing[0]}.")
                    print(notes[-1], flush=True)
                    del usable[name]
            for size in case.sizes:
                reference = None
                for name, each in usable.items():
                    if name not in children:
                        hidden = {"CUDA_VISIBLE_DEVICES": ""} if each.device == "cpu" else {}
                        child = Child({**ONE_THREAD, **KERAS, **hidden, **each.environment})
                        children[name] = stack.enter_context(closing(child))
                    trial = Trial(size, scratch, reference)
                    try:
                        found = children[name].call(
                            "plantbench.bench.case:measure", family, case.name, name, trial, log
                        )
                    except (ChildError, ChildDied) as error:
                        notes.append(f"FAILED: {name} in {case.name} at {size}: {last_line(error)}")
                        print(notes[-1], flush=True)
                        log.write_text(f"{log.read_text()}{error}\n")
                        children.pop(name).close()
                        continue
                    ours = name in case.ours
                    checked = (
                        ""
                        if reference is None or not ours
                        else "same"
                        if case.same(found.answer, reference)
                        else "DIFFERS"
                    )
                    if not ours and reference is None:
                        reference = found.answer
                    print(
                        f"{case.name:34}{size:>7} {name:22}{min(found.seconds):9.4f} s {checked}",
                        flush=True,
                    )
                    yield {
                        "case": case.name,
                        "size": size,
                        "implementation": name,
                        "device": each.device,
                        "peak_mb": round(found.peak_mb),
                        "repeats": found.seconds,
                        "ours": ours,
                        "answer": checked,
                        **{
                            key: getattr(case, key)
                            for key in ("about", "unit", "floor", "goal", "limit")
                        },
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
    if (out / "report.html").exists() and not (out / record.ARCHIVE).exists():
        raise InputError(
            f"{out} holds another report, which would be overwritten. Choose another --out."
        )
    out.mkdir(parents=True, exist_ok=True)
    (log := out / "bench.log").write_text("")
    rows, notes = list[dict[str, Any]](), list[str]()
    for family in FAMILIES:
        rows += _time_family(family, [case for f, case in chosen if f == family], log, notes)
    if rows:
        record.write(rows, notes, out)
        print("\n".join(report.write(record.read(out), others[0] if others else None, out)))
        print(f"Report: {out / 'report.html'}")
    return not any(row["answer"] == "DIFFERS" for row in rows) and not any(
        "FAILED" in n for n in notes
    )
