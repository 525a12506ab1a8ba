"""Commands in steps, and a kind of device from a user's own module."""

import json
import subprocess
import sys

import numpy as np
import pytest
from pytest import approx
from typer.testing import CliRunner

import hil
from hil.benchfile import preset_path
from hil.cli import app
from hil.runs import resume

MODULE = """
from typing import Protocol
import numpy as np
import hil

class RailSpec(hil.Settings):
    travel_m: float = 0.025

class Rail(hil.Device, Protocol):
    @hil.setting
    def move_to(self, position_m): ...
    @hil.action
    def move_by(self, distance_m): ...
    @hil.reading
    def trace(self): ...

class RailEmulator(hil.Emulator):
    def _start(self): self.calls = []
    def move_to(self, position_m): self.calls.append(("to", position_m))
    def move_by(self, distance_m): self.calls.append(("by", distance_m))
    def trace(self): return np.arange(6, dtype=np.float32).reshape(2, 3)

RAIL = hil.Kind("rail", RailSpec, Rail, "own_rail:RailEmulator", on_path=False)

@hil.scenario()
def scan(bench, options):
    pattern = bench.phase_pattern(bench.rng("x").uniform(0, 7, (20, 20)), zoom=8)
    bench.sentinel.watch(pattern)
    bench.devices["x"].move_by(1.0)
    bench.devices["x"].move_to(2.0)
    trace = bench.devices["x"].trace()
    bench.measure([pattern] * 3, label="first")
    bench.devices["x"].move_by(3.0)
    bench.on_progress("moved", 0, 0)
    return hil.Outcome({"corner": trace[1, 2]})
"""


@pytest.fixture
def lab(tmp_path):
    (tmp_path / "own_rail.py").write_text(MODULE, encoding="utf-8")
    text = preset_path("fibre-small").read_text(encoding="utf-8") + '\n[devices.x]\nkind = "own_rail:RAIL"\n'
    (path := tmp_path / "lab.toml").write_text(text, encoding="utf-8")
    return path


def test_a_power_in_a_step_is_waited_for_and_survives_a_retry_and_the_sentinel():
    powers_w = np.tile([0.05, 0.02, 0.02, 0.035], 70)
    steps = [[hil.Command("laser", "set_power", w)] if w != 0.05 or n else [] for n, w in enumerate(powers_w)]
    with hil.open_bench("fibre-small") as bench:
        bench.run("calibrate")
        hil.emulators_of(bench)["camera"].strike("dropped-frame")
        totals = bench.measure(steps).sum(axis=(1, 2))
        assert len(bench.acquirer.retries) == 1 and bench.lighting.setpoint_w == 0.035
    assert totals / totals[0] == approx(powers_w / 0.05, rel=0.08)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (("camera", "set_exposure", 1e-3), "cannot be part of a step"),
        (("laser", "set_emission", False), "cannot be part of a step"),
        (("laser", "set_pwoer", 0.01), "Did you mean 'set_power'"),
        (("lazer", "set_power", 0.01), "Did you mean 'laser'"),
    ],
)
def test_a_wrong_command_is_named(command, words):
    with hil.open_bench("fibre-small") as bench, pytest.raises(hil.InputError, match=words):
        bench.measure(hil.Command(*command))


def test_a_retry_repeats_a_setting_but_never_an_action(lab):
    with hil.open_bench(lab) as bench:
        emulators = hil.emulators_of(bench)
        bench.dark()
        emulators["camera"].strike("dropped-frame")
        bench.measure([hil.Command("x", "move_to", 1.0), ()])
        assert emulators["x"].calls == [("to", 1.0)] * 2
        emulators["camera"].strike("dropped-frame")
        with pytest.raises(hil.BenchError, match=r"x\.move_by cannot be repeated"):
            bench.measure([hil.Command("x", "move_by", 1.0), ()])
        assert emulators["x"].calls[2:] == [("by", 1.0)]


def test_a_reply_that_is_an_array_is_recorded_whole(lab, tmp_path):
    assert hil.run("own_rail:scan", lab, out=tmp_path / "run").metrics == {"corner": 5}
    assert hil.replay(tmp_path / "run").metrics == {"corner": 5}


@pytest.mark.parametrize("stop_at", ["first", "moved"])
def test_resume_never_repeats_a_relative_move(lab, tmp_path, monkeypatch, stop_at):
    """Emulators take the path of real devices, which are opened afresh and get only their settings back."""

    def stop(label, done, total):
        if label == stop_at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hil.run("own_rail:scan", lab, out=tmp_path / "run", progress=stop)
    calls, last_block = [], resume._last_block
    monkeypatch.setattr(resume, "_Emulated", resume._Real)
    monkeypatch.setattr(
        sys.modules["own_rail"].RailEmulator, "_start", lambda self: setattr(self, "calls", calls)
    )
    monkeypatch.setattr(resume, "_last_block", lambda record, file, is_real: last_block(record, file, True))
    if stop_at == "first":
        assert hil.resume(tmp_path / "run")
        assert calls == [("to", 2.0), ("by", 3.0)]
    else:
        with pytest.raises(hil.HilError, match=r"move_by\(distance_m=3\.0\), which must not be repeated"):
            hil.resume(tmp_path / "run")
        assert not calls


def test_an_unmarked_method_is_refused():
    class Vague(hil.Device):
        def go(self): ...

    with pytest.raises(hil.InputError, match=r"Vague\.go must be marked"):
        hil.Kind("vague", hil.Settings, Vague, "")


def test_looking_at_a_file_does_not_import_its_kinds(lab):
    (lab.parent / "own_rail.py").write_text("raise SystemExit('imported')", encoding="utf-8")
    sys.modules.pop("own_rail", None)
    facts = json.loads(CliRunner().invoke(app, ["inspect", str(lab), "--json"]).stdout)
    assert facts["code_not_run"] == ["own_rail:RAIL"]


def test_an_open_bench_shows_only_the_contracts():
    with hil.open_bench("fibre-small") as bench:
        for device in bench.devices.values():
            assert not any(hasattr(device, name) for name in ("truth", "world", "faults"))
        assert hil.emulators_of(bench)["slm"].truth.gamma == 1.3


@pytest.mark.parametrize(
    "arguments",
    [
        ["inspect", "fibre"],
        ["run", "tm", "--bench", "fibre", "--set", "scenarios.reconstruct.epochs=0"],
        ["run", "classify", "--bench", "d2nn", "--set", "limits.classify.acuracy={min=0.5}"],
        ["run", "tm", "--bench", "fibre", "--set", "safety.sample=fiber"],
    ],
)
def test_looking_at_a_bench_file_or_refusing_one_imports_no_torch(arguments):
    script = "import sys, hil.cli\ntry: hil.cli.main()\nfinally: print('torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, encoding="utf-8")
    assert done.returncode == (2 if "run" in arguments else 0) and done.stdout.endswith("False\n")
