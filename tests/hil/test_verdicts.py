"""The exit status, `result.json`, the report and the record tell one story."""

import json
import math

import pytest
from typer.testing import CliRunner

import hil
from hil.cli import app


def verdicts(folder, *arguments):
    done = CliRunner().invoke(app, [*arguments, "--out", str(folder)])
    page = (folder / "report.html").read_text(encoding="utf-8")
    return (
        done.exit_code,
        json.loads((folder / "result.json").read_text("utf-8"))["passed"],
        ">failed<" in page.lower(),
    )


def scoring(value, **limits):
    return hil.scenario(**limits)(lambda bench, options: hil.Outcome({"score": value}))


def test_a_result_is_true_only_if_it_passed():
    with hil.open_bench("fibre-small") as bench:
        assert bench.run(scoring(2, score=hil.Limit(min=1)))
        assert not bench.run(scoring(0, score=hil.Limit(min=1)))


@pytest.mark.parametrize("limits", [{"score": hil.Limit(min=1)}, {}])
@pytest.mark.parametrize("value", [math.inf, math.nan])
def test_a_metric_that_is_not_finite_fails(value, limits):
    result = hil.run(scoring(value, **limits), "fibre-small")
    assert result.failures == [f"score = {value}, but must be a finite number"]


@pytest.mark.parametrize("record", ["--record", "--no-record"])
def test_a_bench_that_fails_to_close_fails_everywhere(tmp_path, record):
    command = ["run", "health", "--bench", "fibre-small", "--fault", "failing-close:camera", record]
    assert verdicts(tmp_path / "run", *command) == (1, False, True)
    if record == "--record":
        assert verdicts(tmp_path / "again", "replay", str(tmp_path / "run")) == (1, False, True)


def test_a_replay_with_other_metrics_fails_everywhere(tmp_path, monkeypatch):
    assert verdicts(tmp_path / "run", "run", "tm", "--bench", "fibre-small") == (0, True, False)
    monkeypatch.setattr("hil.procedures.link.measure.pearson", lambda first, second: first[:, 0] * 0 + 0.999)
    assert verdicts(tmp_path / "again", "replay", str(tmp_path / "run")) == (1, False, True)


def test_a_fault_that_never_strikes_is_an_error(tmp_path):
    command = ["run", "health", "--bench", "fibre-small", "--fault", "fibre-bump@700", "--out", str(tmp_path)]
    done = CliRunner().invoke(app, command)
    assert done.exit_code == 2 and "fibre-bump@700 never struck" in done.output
    assert not list(tmp_path.iterdir())


def test_a_scenario_cannot_write_over_its_verdict(tmp_path):
    forging = hil.scenario()(lambda bench, options: hil.Outcome({}, files={"result.json": "{}"}))
    with pytest.raises(hil.InputError, match=r"result\.json"):
        hil.run(forging, "fibre-small", out=tmp_path)


def test_a_record_of_another_version_names_the_one_that_replays_it(tmp_path, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr("hil.runs.records.recording.metadata.version", lambda package: "0.2.0")
        hil.run("health", "fibre-small", out=tmp_path)
    with pytest.raises(hil.ReplayError, match=r"Replay or resume it with 0\.2\.0"):
        hil.replay(tmp_path, "calibrate")
