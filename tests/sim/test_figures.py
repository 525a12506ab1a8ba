"""A nominal figure that an `emulator` table repeats is the truth, and stays hidden."""

import numpy as np
import pytest
from rigs import PITCH_M, rig, watts

import hil

WAIST_M = 0.3e-3
IMAGED = {"beam": {"waist_m": WAIST_M}, "relay": {"magnification": 1.0}, "attenuator": {"transmission": 0.5}}


@pytest.mark.parametrize(
    ("key", "value", "size", "power_w"),
    [
        ("optics.relay.emulator.magnification", 1.3, 1.3, 0.5),
        ("optics.beam.emulator.waist_m", "+20%", 1.2, 0.5),
        ("optics.attenuator.emulator.transmission", 0.2, 1, 0.2),
        ("devices.camera.emulator.pitch_m", PITCH_M / 1.25, 1.25, 0.5),
        ("devices.slm.emulator.fill_factor", "-50%", 1, 0.125),
    ],
)
def test_the_light_follows_the_true_figure(key, value, size, power_w):
    power, grid = watts(rig({key: value}, **IMAGED))
    waist_px = np.sqrt(2 * np.average(grid.radius() ** 2, weights=power)) / grid.pitch_m
    assert waist_px == pytest.approx(size * WAIST_M / PITCH_M, rel=0.01)
    assert power.sum() == pytest.approx(power_w, rel=0.01)


def test_an_open_bench_shows_only_nominal_figures():
    truth = {"devices.camera.emulator.well_e": 1e4, "optics.filter.emulator.transmission": 0.5}
    with hil.open_bench("fibre-small", overrides=truth) as bench:
        assert hil.emulators_of(bench)["camera"].spec.well_e == 1e4
        assert bench.camera.spec.well_e == 32000
        assert bench.file.true_layout == bench.file.layout
        assert "0.5" not in repr(bench.file.parts["filter"])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("optics.fibre.emulator.na=1.2", r"fibre\.emulator\.na: must be less than 1"),
        ("optics.fibre.emulator.na=0.002", r"fibre\.emulator: .* V number"),
        ("optics.output_relay.emulator.magnifcation=2", "Did you mean 'magnification'"),
        ("optics.fibre.emulator.na=3%", r'na: must be a number, or an error such as "\+3%"'),
        ("devices.camera.emulator.bits=8", r"emulator\.bits: unknown key"),
        ("devices.slm.emulator.stroke_rad=0", "stroke_rad must not be 0"),
        ("optics.defocus.emulator.length_error_m=-1", r"length_error_m: must be at least -0\.004"),
    ],
)
def test_a_true_figure_is_checked_as_a_nominal_one_is(override, message):
    with pytest.raises(hil.InputError, match=message):
        hil.load_bench("fibre-small", override)
