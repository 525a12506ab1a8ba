"""Looking at a file runs none of its code, and running it leaves no folder open to imports."""

import json
import sys

import pytest
from typer.testing import CliRunner

import hil
from hil.benchfile import preset_path
from hil.cli import app

MODULE = """
from pathlib import Path
import hil

Path(__file__).with_name("ran").touch()
class Window(hil.Part): pass
DRIVER = hil.Driver(hil.DriverOptions, {"meter": "their_lab:Meter"}, "", "")
@hil.scenario(score=None)
def trial(bench, options): return hil.Outcome({"score": 1})
"""
PART = [
    'optics.window.kind="their_lab:Window"',
    'optics.camera_tap.branch=["window", "defocus", "defocused_camera"]',
]


@pytest.fixture
def theirs(tmp_path):
    (tmp_path / "their_lab.py").write_text(MODULE)
    (tmp_path / "theirs.toml").write_bytes(preset_path("fibre-small").read_bytes())
    yield tmp_path / "theirs.toml"
    sys.modules.pop("their_lab", None)


def inspect(path, overrides):
    return CliRunner().invoke(app, ["inspect", str(path), "--json", *(f"--set={each}" for each in overrides)])


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        (PART, "their_lab:Window"),
        (['devices.meter.driver={name="their_lab:DRIVER"}'], "their_lab:DRIVER"),
        (['devices.meter.driver={name="registered"}'], "registered"),
        (["scenarios.their_lab:trial={}"], "their_lab:trial"),
        (["limits.their_lab:trial.score.min=1"], "their_lab:trial"),
    ],
)
def test_inspect_imports_nothing_and_tells_what_it_can(theirs, monkeypatch, overrides, named):
    (info := theirs.with_name("theirs-1.dist-info")).mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[optics_hil.drivers]\nregistered = their_lab:DRIVER\n")
    monkeypatch.syspath_prepend(theirs.parent)  # as if it were installed
    facts = json.loads(inspect(theirs, overrides).stdout)
    assert not theirs.with_name("ran").exists()
    assert facts["code_not_run"] == [named]
    assert facts["core_px"]["slm"] == pytest.approx(96)
    assert ("defocused_camera" in facts["core_px"]) == (overrides != PART)  # the part may be a lens
    assert inspect(theirs, [*overrides, "optics.fibre.na=2"]).exit_code == 2


def test_a_record_is_looked_at_without_its_code(theirs):
    hil.run("their_lab:trial", theirs, overrides=PART, out=(out := theirs.with_name("out")))
    theirs.with_name("ran").unlink()
    del sys.modules["their_lab"]
    for command in (["report", out], ["inspect", out / "run.h5", "--key", "calibration/slm/phase_rad"]):
        assert CliRunner().invoke(app, list(map(str, command))).exit_code == 0
    assert not theirs.with_name("ran").exists()


def test_loading_leaves_the_import_path_as_it_was(theirs):
    before = list(sys.path)
    assert type(hil.load_bench(theirs, PART).parts["window"]).__name__ == "Window"
    assert sys.path == before


def test_a_users_code_finds_its_neighbours_while_it_runs(theirs):
    theirs.with_name("their_helper.py").write_text("SCORE = 3")
    late = "__import__('their_helper').SCORE"
    theirs.with_name("their_lab.py").write_text(MODULE.replace('"score": 1', f'"score": {late}'))
    assert hil.run("their_lab:trial", theirs).metrics == {"score": 3}
    driver = {"devices.meter.driver": {"name": "their_lab:DRIVER"}}
    with hil.open_bench(theirs, overrides=driver):
        assert str(theirs.parent) in sys.path  # which the watchdog is handed
    assert str(theirs.parent) not in sys.path
