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
from hil.runs.records.store import open_writer

MODULE = """
from typing import NamedTuple, Protocol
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
    @hil.reading
    def lock_in(self, *, harmonic=1): ...

class RailEmulator(hil.Emulator):
    def _start(self): self.calls = []
    def move_to(self, position_m): self.calls.append(("to", position_m))
    def move_by(self, distance_m): self.calls.append(("by", distance_m))
    def trace(self): return np.arange(6, dtype=np.float32).reshape(2, 3)

    def lock_in(self, *, harmonic=1): return Phasor(harmonic * 1j, np.array([2 + 3j]))

class Phasor(NamedTuple):
    latest: complex
    earlier: np.ndarray

class SupplySpec(RailSpec): ...

SUPPLY = hil.Kind(
    "supply", SupplySpec, Rail, "own_rail:RailEmulator", on_path=False, make_safe=lambda x: x.move_to(0.0)
)

class LineSpec(hil.Settings):
    bits: int = 12
    exposure_range_s: tuple[float, float] = (1e-5, 1.0)

class Line(hil.Detector, Protocol): ...

class LineEmulator(hil.Emulator):
    level = staticmethod(lambda: 0)
    def set_exposure(self, exposure_s): return exposure_s
    def arm(self, external=False): self.count, self.times_s = 0, []
    def trigger(self): self.times_s.append(self.world.clock.now())
    def wait(self, timeout_s): self.world.clock.sleep(5e-3)
    def read(self, count, timeout_s):
        times_s, self.times_s, self.count = self.times_s[:count], self.times_s[count:], self.count + count
        counts = np.random.default_rng(int(times_s[0] * 1e6)).integers(90, 110, (count, 32)) + self.level()
        counters = np.arange(self.count - count, self.count)
        return hil.Frames(counts.astype("u2"), counters, np.array(times_s), 12)

LINE = hil.Kind("line", LineSpec, Line, "own_rail:LineEmulator", ends_path=True)

@hil.scenario()
def lock_in(bench, options):
    reply = bench.devices["x"].lock_in(harmonic=2)
    return hil.Outcome({"sum": (reply.latest + reply.earlier[0]).imag})

@hil.scenario()
def home_then_move(bench, options):
    pattern = bench.phase_pattern(bench.rng("x").uniform(0, 7, (20, 20)), zoom=8)
    bench.devices["x"].move_to(2.0)
    bench.devices["x"].move_by(1.0)
    bench.on_progress("moved", 0, 0)
    bench.sentinel.watch(pattern)
    bench.measure([pattern] * 3, label="first")
    return hil.Outcome({})

@hil.scenario()
def fail(bench, options):
    bench.devices["x"].move_to(90.0)
    raise hil.BenchError("no good")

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


def interrupt(scenario, lab, at):
    """Stop a recorded run as it reports the progress label `at`, and give its folder."""

    def stop(label, done, total):
        if label == at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hil.run(f"own_rail:{scenario}", lab, out=lab.parent / "run", progress=stop)
    return lab.parent / "run"


def resume_as_if_real(monkeypatch):
    """Have emulators resumed as real devices are: opened afresh, with only their settings back.

    Gives the list that the rail's moves go to from now on.
    """
    calls, rail = [], sys.modules["own_rail"].RailEmulator
    monkeypatch.setattr(resume, "_Emulated", resume._Real)
    monkeypatch.setattr(rail, "_start", lambda self: setattr(self, "calls", calls))
    return calls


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
        (("laser", "set_power"), "laser.set_power: missing a required argument: 'power_w'"),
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
def test_resume_never_repeats_a_relative_move(lab, monkeypatch, stop_at):
    folder = interrupt("scan", lab, stop_at)
    calls, last_block = resume_as_if_real(monkeypatch), resume._last_block
    monkeypatch.setattr(resume, "_last_block", lambda record, file, is_real: last_block(record, file, True))
    if stop_at == "first":
        assert hil.resume(folder)
        assert calls == [("to", 2.0), ("by", 3.0)]
    else:
        with pytest.raises(hil.HilError, match=r"move_by\(distance_m=3\.0\), which must not be repeated"):
            hil.resume(folder)
        assert not calls


def test_resume_never_undoes_a_relative_move(lab, monkeypatch):
    folder = interrupt("home_then_move", lab, "first")
    calls = resume_as_if_real(monkeypatch)
    assert hil.resume(folder) and not calls


def test_a_real_run_with_an_action_is_not_started_afresh(lab, monkeypatch):
    folder = interrupt("home_then_move", lab, "moved")
    with open_writer(folder / "run.h5", sync=False) as writer:
        writer.header["target"] = "hardware"
        writer.note_resumption(overrides=[])
        writer.commit()
    monkeypatch.setattr(
        resume, "open_bench", lambda file, target, **settings: hil.open_bench(file, **settings)
    )
    with pytest.raises(hil.HilError, match=r"the run would have to start again, and with it x\.move_by"):
        hil.resume(folder)


def test_the_sentinel_never_undoes_a_relative_move(lab):
    with hil.open_bench(lab) as bench:
        bench.devices["x"].move_to(0.0)
        bench.sentinel.watch(bench.phase_pattern(bench.rng("x").uniform(0, 7, (20, 20)), zoom=8))
        bench.measure([hil.Command("x", "move_to", 1.0), hil.Command("x", "move_by", 2.0)])
        bench.sentinel.check()
        assert hil.emulators_of(bench)["x"].calls[-2:] == [("to", 1.0), ("by", 2.0)]


def test_a_users_hazard_is_made_safe_after_a_failure_and_on_closing(lab):
    with hil.open_bench(lab, overrides={"devices.x.kind": "own_rail:SUPPLY"}) as bench:
        calls = hil.emulators_of(bench)["x"].calls
        with pytest.raises(hil.BenchError, match="no good"):
            bench.run("own_rail:fail")
        assert calls == [("to", 90.0), ("to", 0.0)]
        bench.devices["x"].move_to(50.0)
    assert calls[2:] == [("to", 50.0), ("to", 0.0)]


def test_keywords_complex_numbers_and_named_replies_are_recorded(lab, tmp_path):
    assert hil.run("own_rail:lock_in", lab, out=tmp_path / "run").metrics == {"sum": 5}
    assert hil.replay(tmp_path / "run").metrics == {"sum": 5}


def test_a_users_line_sensor_is_measured_and_guarded(lab):
    tap = {"kind": "splitter", "branch": ["x"]}
    path = ["laser", "attenuator", "shutter", "x_tap", *hil.load_bench(lab).table["optics"]["path"][3:]]
    changes = {"devices.x.kind": "own_rail:LINE", "optics.x_tap": tap, "optics.path": path}
    with hil.open_bench(lab, overrides=changes) as bench:
        line, shutter = hil.emulators_of(bench)["x"], bench.names("shutter")[0]
        line.level = lambda: 1000 * (bench.state.passes_light("laser") and bench.state.passes_light(shutter))
        bench.lighting.on()
        bench.sentinel.watch((), "x")
        spectra = bench.measure([()] * 300, "x")
        assert spectra.shape == (300, 32) and spectra.mean() == approx(1000, abs=3)
        line.level = lambda: 500
        with pytest.raises(hil.BenchError, match="x: the sentinel frame changed"):
            bench.sentinel.check()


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
