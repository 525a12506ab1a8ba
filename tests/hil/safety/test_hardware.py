"""The hardware target for real, on bench files whose addresses lead to loopback instruments."""

import json
import os
import subprocess
import sys

import pytest

from hil.bench.safety.lock import locked
from hil.bench.safety.session import Session
from hil.benchfile import load_bench
from hil.runs.opening import open_bench
from hil_devices.clock import WallClock
from hil_devices.drivers.registry import open_driver
from hil_devices.errors import BenchError, InputError, SafetyError

pytestmark = pytest.mark.wire

LAB_TEST = """
def test_health(bench):
    result = bench.run("health")
    assert bench.target == "hardware" and result.passed and result.metrics["slm_changes_light"] == 1
"""


def command(*arguments, folder):
    from hil_sim.emulation.wire.screen import SOFTWARE_RENDERING

    return subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        cwd=folder,
        env=os.environ | SOFTWARE_RENDERING | {"COLUMNS": "500"},
        capture_output=True,
        encoding="utf-8",
        timeout=200,
    )


def test_pytest_runs_a_scenario_on_hardware(loopback, tmp_path):
    lab = loopback("fibre-small")
    (tmp_path / "test_lab.py").write_text(LAB_TEST, encoding="utf-8")
    done = command("pytest", "-m", "hardware", "--bench", lab.path, "--allow-emission", folder=tmp_path)
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr
    assert lab.camera.exposures > 10 and not lab.laser.emitting


def test_the_first_command_says_what_answered_and_how_to_fix_the_rest(lights, tmp_path):
    lights.instruments["meter"].answer = lambda line: None
    arguments = [
        "--bench",
        lights.path,
        "--target",
        "hardware",
        "--set",
        "devices.meter.driver.timeout_s=0.2",
    ]
    done = command("hil", "run", "health", *arguments, "--allow-emission", "--out", "first", folder=tmp_path)
    said = done.stdout + done.stderr
    assert done.returncode == 1, said
    assert "laser answered: Cobolt 12345" in said
    assert "meter: no answer to *CLS;*IDN?" in said and "Driver Switcher" in said
    metrics = json.loads((tmp_path / "first" / "result.json").read_text(encoding="utf-8"))["metrics"]
    assert (metrics["laser_answers"], metrics["meter_answers"]) == (1, 0)
    assert "laser_emits" not in metrics


def test_no_emission_without_permission(lights):
    sent, answer = [], lights.instruments["laser"].answer
    lights.instruments["laser"].answer = lambda line: (sent.append(line), answer(line))[1]
    with open_bench(lights.path, "hardware") as bench:
        result = bench.run("health")
        with pytest.raises(SafetyError, match="--allow-emission"):
            bench.lighting.on()
    assert result.passed and "--allow-emission" in result.outcome.notes[-1]
    assert "l0" in sent and "@cob1" not in sent


def test_the_bench_reopens_after_a_failure_at_each_step_of_opening_and_closing(lights):
    """Each line that any instrument receives in one opening and closing is, in turn, answered with junk."""
    file = load_bench(lights.path)
    drivers = {
        name: entry.driver.model_copy(update={"timeout_s": 0.1}) for name, entry in file.devices.items()
    }
    state = {"replies": 0, "spoil": None}

    def spoiling(answer):
        def spoilt(line):
            reply = answer(line)
            state["replies"] += reply is not None
            return "junk" if reply is not None and state["replies"] == state["spoil"] else reply

        return spoilt

    def cycle(spoil, tables):
        state.update(replies=0, spoil=spoil)
        session = Session(file.layout.specs)
        openers = {
            name: lambda name=name: open_driver(name, file.devices[name].spec, tables[name], WallClock())
            for name in tables
        }
        with locked(tables), session.opened(openers):
            session.require_all()

    for instrument in lights.instruments.values():
        instrument.answer = spoiling(instrument.answer)
    patient = {name: entry.driver for name, entry in file.devices.items()}
    cycle(None, patient)
    steps, failures = state["replies"], 0
    for step in range(1, steps + 1):
        try:
            cycle(step, drivers)
        except BenchError:
            failures += 1
        lights.laser.set_emission(True)
        cycle(None, patient)
        assert not lights.laser.emitting
    # Only the laser's two acknowledgements of "off" go unread: its state is read back instead.
    assert steps > 15 and failures >= steps - 2


def test_two_devices_at_one_address_are_refused(lights):
    resource = load_bench(lights.path).devices["laser"].driver.resource
    with (
        pytest.raises(InputError, match="name the same device"),
        open_bench(lights.path, "hardware", overrides={"devices.meter.driver.resource": resource}),
    ):
        pass
