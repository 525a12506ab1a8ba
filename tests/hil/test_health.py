import pytest

import hil
from hil.benchfile import preset_names
from hil.runs.opening import open_bench


def health(preset="fibre-small", target="sim", **overrides):
    with open_bench(preset, target, overrides=overrides) as bench:
        return bench.run("health")


@pytest.mark.parametrize("preset", preset_names())
def test_every_preset_is_healthy(preset):
    result = health(preset)
    assert result.passed and result.metrics["camera_is_linear"] == 1, result.outcome.notes


@pytest.mark.parametrize(
    ("fault", "device", "check", "advice"),
    [
        ("unplugged", "meter", "meter_answers", "check its cable"),
        ("ignored-wavelength", "meter", "meter_in_the_dark", "ignored the wavelength"),
        ("left-aligned", "camera", "camera_in_the_dark", "left-aligned"),
        ("laser-off", "laser", "laser_emits", "interlock"),
        ("saturation", "laser", "laser_emits", "its controller"),
        ("over-range", "meter", "meter_sees_light", "range"),
        ("ignored-exposure", "camera", "camera_sees_light", "ignored an exposure"),
        ("wrong-screen", "slm", "slm_changes_light", "which screen"),
    ],
)
def test_a_fault_fails_its_own_check_with_advice(fault, device, check, advice):
    result = health(faults=[{"name": fault, "device": device}])
    assert not result.passed
    assert [name for name, value in result.metrics.items() if not value] == [check]
    assert any(check in note and advice in note for note in result.outcome.notes)


def test_a_panel_slower_than_its_wait_is_found():
    result = health(**{"devices.slm.setup.settle_s": 0.02, "devices.slm.emulator.settle_s": 0.2})
    assert result.metrics["slm_changes_light"] == 0


def test_a_missing_attenuator_is_found_and_the_laser_switched_off():
    with open_bench("fibre-small") as bench:
        read_power = bench.meter.read_power
        bench.meter.read_power = lambda: 50 * read_power()
        result = bench.run("health")
        assert "the power ceiling does not hold" in result.outcome.notes[-1]
        assert not hil.emulators_of(bench)["laser"].emitting


def test_a_reference_shutter_that_stays_closed_is_found():
    with open_bench("fibre-small") as bench:
        shutter = bench.devices["reference_shutter"]
        shutter.set_open(False)
        shutter.set_open = lambda is_open: is_open
        assert bench.run("health").metrics["reference_adds_light"] == 0


@pytest.mark.wire
@pytest.mark.parametrize("dmd", ["dlpc900", "vialux"])
def test_a_dmd_and_two_slms_are_healthy_on_the_wire(skip_if_unavailable, dmd):
    with skip_if_unavailable():
        result = health("d2nn-small", "wire", **{"devices.dmd.driver": {"name": dmd}})
    assert result.passed, result.outcome.notes
    assert sum(name.endswith("_changes_light") for name in result.metrics) == 3
