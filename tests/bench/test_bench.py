"""The timing report's workings. No test here asserts on a time that was measured."""

from dataclasses import replace

import pandas as pd
import pytest
import xarray as xr
from support import cli

from plantbench.bench import record, suite
from plantbench.bench.cases import files


def test_a_case_is_timed_beside_its_baseline_and_stored(tmp_path):
    assert cli("bench", "store", "permutation.gpu", "--out", tmp_path).returncode == 0
    table = pd.read_csv(tmp_path / "timings.csv").query("case == 'store'")
    assert list(table) == ["case", "size", "implementation", "device", "seconds", "peak_mb"]
    assert table.implementation.tolist() == ["zarr", "plantbench"] * 2
    stored = xr.open_dataset(tmp_path / "timings.zarr", engine="zarr")
    assert stored.repeats.notnull().sum("repeat").min() >= 2
    assert "same" in stored.answer.values
    assert "Seconds against size" in (tmp_path / "report.html").read_text()


def test_a_missing_baseline_is_named_and_a_wrong_answer_fails(tmp_path, monkeypatch, capsys):
    case = files.CASES[-1]
    baselines = {
        "absent": replace(case.baselines["zarr"], needs=["no_such_library"]),
        **case.baselines,
    }
    monkeypatch.setattr(
        files, "CASES", [replace(case, sizes=[1], baselines=baselines, same=lambda *_: False)]
    )
    assert not suite.run(["store"], tmp_path, [])
    printed = capsys.readouterr().out
    assert "Skipped absent in store: there is no no_such_library" in printed
    assert "its answer DIFFERS" in printed


@pytest.mark.parametrize(
    ("repeats", "flagged"), [([1.5, 1.6], True), ([1.05, 1.9], False), ([1.15, 1.16], False)]
)
def test_only_what_is_clearly_slower_is_flagged(tmp_path, repeats, flagged):
    row = {
        "case": "a",
        "size": 1,
        "implementation": "plantbench",
        "device": "cpu",
        "peak_mb": 1,
        "ours": True,
    }
    for name, seconds in [("old", [0.9, 1.0, 1.1]), ("new", repeats)]:
        (tmp_path / name).mkdir()
        record.write(
            [row | dict.fromkeys(["floor", "goal", "limit"]) | {"repeats": seconds}],
            [],
            tmp_path / name,
        )
    printed = cli("bench", "--compare", tmp_path / "old", "--compare", tmp_path / "new").stdout
    assert printed.startswith("SLOWER: a at 1" if flagged else "Nothing became slower")


def test_an_unknown_case_is_refused(tmp_path):
    refused = cli("bench", "gplvn", "--out", tmp_path / "out")
    assert (refused.returncode, "Did you mean 'gplvm'?" in refused.stderr) == (2, True)
