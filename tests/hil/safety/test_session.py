import signal
from types import SimpleNamespace

import pytest

import hil
from hil.bench.safety.session import Session
from hil.runs.opening import open_bench
from hil_devices.errors import DeviceError, SafetyError
from hil_devices.kinds.shipped import MODELS

SPECS = {
    "camera": MODELS["basler-aca1920-40um"],
    "shutter": MODELS["shutter"],
    "slm": MODELS["upolabs-hdslm80r"],
    "laser": MODELS["cobolt-04-01"],
}
LIGHT_FIRST = ["laser", "shutter", "camera", "slm"]


def run_session(on_close, body=lambda: None):
    closed = []

    def opener(name):
        return lambda: SimpleNamespace(close=lambda: (closed.append(name), on_close(name)))

    try:
        with Session(SPECS).opened({name: opener(name) for name in SPECS}):
            body()
    finally:
        assert closed == LIGHT_FIRST


def fail(name):
    raise DeviceError(f"{name} is stuck")


@pytest.mark.parametrize("failing", LIGHT_FIRST)
def test_every_device_is_closed_light_first_whichever_fails(failing):
    expected = SafetyError if failing in ("laser", "shutter") else DeviceError
    with pytest.raises(expected, match=f"{failing} is stuck"):
        run_session(lambda name: name == failing and fail(name))


def test_a_failing_close_does_not_hide_why_the_run_stopped():
    with pytest.raises(ZeroDivisionError) as caught:
        run_session(lambda name: name == "slm" and fail(name), lambda: 1 / 0)
    assert "slm is stuck" in caught.value.__notes__[0]


def test_a_second_ctrl_c_waits_until_the_bench_is_closed():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_session(lambda name: signal.raise_signal(signal.SIGINT))
    finally:
        signal.signal(signal.SIGINT, previous)


def test_the_ceiling_holds_at_the_sample_after_the_attenuator():
    overrides = {"optics.attenuator.transmission": 0.1, "safety.max_power_w": 2e-3}
    with open_bench("fibre-small", overrides=overrides) as bench:
        with pytest.raises(SafetyError, match="set a power first"):
            bench.laser.set_emission(True)
        assert bench.laser.set_power(0.02) == 0.02
        with pytest.raises(SafetyError, match=r"0.0021 W on the sample, over safety.max_power_w = 0.002"):
            bench.laser.set_power(0.021)
        assert hil.emulators_of(bench)["laser"].setpoint_w == 0.02


def test_a_laser_that_applies_more_than_the_ceiling_is_switched_off():
    with open_bench("fibre-small") as bench:
        bench.lighting.on()
        emulator = hil.emulators_of(bench)["laser"].world.devices["laser"]
        emulator.set_power = lambda power_w: 0.1
        with pytest.raises(SafetyError, match="on the sample"):
            bench.laser.set_power(0.01)
        assert not emulator.emitting
