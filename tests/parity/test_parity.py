import json

import numpy as np
import pandas as pd
import pytest
from support import cli
from typer.testing import CliRunner

from plantbench.cli import app
from plantbench.parity import against_r, problems
from plantbench.parity.check import largest_difference
from plantbench.r import bridge
from plantbench.r.languages import LANGUAGES


@pytest.fixture
def without_r(monkeypatch):
    monkeypatch.setattr(bridge, "home", lambda: None)
    bridge._session.cache_clear()


def test_everything_agrees_with_live_r_on_real_features(live_r, real_data, tmp_path):
    result = cli("parity", "--require-r", "--data", real_data / "carrot", "--out", tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    table = pd.read_csv(tmp_path / "parity.csv").query("against != 'CuPy'")
    assert set(table.verdict) == {"ok"}
    assert set(table.data) == {"generated", "carrot"}
    assert "recorded" not in result.stdout


def test_the_recorded_values_are_what_r_gives(live_r):
    recorded = json.loads(against_r.RECORDED.read_text())["answers"]
    for key, values in against_r.answers(LANGUAGES["r"], problems.generated()).items():
        ours, theirs = (
            np.concatenate([np.ravel(v) for v in each]) for each in (values, recorded[key])
        )
        assert largest_difference(ours, theirs) < 2e-6, key


def test_without_r_it_uses_recorded_values_and_says_so(without_r, tmp_path):
    result = CliRunner().invoke(app, ["parity", "--out", str(tmp_path)])
    assert result.exit_code == 0, result.output
    assert "recorded from R instead" in result.output


def test_a_miss_gives_exit_status_1(without_r, monkeypatch, tmp_path):
    from scipy.stats import spearmanr

    monkeypatch.setitem(LANGUAGES, "python", LANGUAGES["python"]._replace(spearman=spearmanr))
    assert CliRunner().invoke(app, ["parity", "--out", str(tmp_path)]).exit_code == 1
    assert (
        pd.read_csv(tmp_path / "parity.csv").query("verdict == 'MISS'").check.iloc[0]
        == "Spearman's p"
    )


def test_a_run_that_asks_for_a_missing_r_stops_at_the_start(without_r, field, tmp_path):
    import plantbench as pb

    with pytest.raises(pb.InputError, match="make r"):
        pb.run("factors", field, tmp_path / "out", settings={"engine": "r", "models": ["pca"]})
    assert not (tmp_path / "out").exists()
