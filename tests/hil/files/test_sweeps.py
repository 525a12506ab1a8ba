"""Grating sweeps with the faults that real ones have."""

import numpy as np
import pytest
from scipy.interpolate import PchipInterpolator

import hil

GREYS = np.arange(256)
LINEAR = GREYS / 255


@pytest.fixture
def read(tmp_path):
    def read(power, kind=None):
        np.save(tmp_path / "sweep.npy", power)
        return hil.read_gamma(tmp_path / "sweep.npy", kind)

    return read


def zero_order(phase, noise=1.0):
    return 1000 + 250 * np.cos(phase / 2) ** 2 + np.random.default_rng(0).normal(0, noise, len(phase))


@pytest.mark.parametrize(
    ("greys", "change"),
    [
        (slice(88, 92), -45),
        (slice(130, 138), 120),
        ([9, 77, 200], 900),
        (slice(0, 6), 500),
        (slice(40, 44), -1000),
    ],
)
def test_a_glitch_adds_no_turn(read, greys, change):
    power = zero_order(phase := 1.9 * np.pi * LINEAR)
    power[greys] += change
    assert read(power) == pytest.approx(phase, abs=0.05)  # two codes


def test_a_laser_that_is_warming_up(read):
    phase = 2.85 * np.pi * LINEAR
    assert read(zero_order(phase) - 17 * np.exp(-GREYS / 5)) == pytest.approx(phase, abs=0.1)


@pytest.mark.parametrize("stroke_pi", [1.94, 2.08, 3.05])
def test_a_sweep_that_ends_beside_a_turning_point(read, stroke_pi):
    phase = stroke_pi * np.pi * LINEAR
    assert read(np.sin(phase / 2) ** 2) == pytest.approx(phase, abs=0.02)


def test_a_steep_response_whose_fringes_grow(read):
    phase = 3.7 * np.pi / (1 + np.exp((180 - GREYS) / 18))
    power = 5 + np.exp(0.08 * phase) * 400 * np.sin(phase / 2) ** 2
    assert read(power) == pytest.approx(phase, abs=0.1)


def test_a_late_turning_point_that_is_lower_is_no_stall(read):
    phase = np.pi * PchipInterpolator([0, 85, 128, 170, 213, 255], [0, 0.6, 1.35, 1.85, 2.15, 3.4])(GREYS)
    power = np.sin(phase / 2) ** 2 * (1 - 0.2 * (phase / phase[-1]) ** 2)
    assert read(power + np.random.default_rng(0).normal(0, 0.002, 256)) == pytest.approx(phase, abs=0.2)


def test_a_plateau_in_the_response_is_not_an_unfinished_sweep(read):
    phase = 2.5 * np.pi * np.minimum(GREYS / 220, 1)
    assert read(np.sin(phase / 2) ** 2) == pytest.approx(phase, abs=0.1)


def test_a_sweep_in_decibels(tmp_path):
    phase = 2.3 * np.pi * LINEAR
    table = np.c_[GREYS, 10 * np.log10(0.01 + np.sin(phase / 2) ** 2)]
    np.savetxt(tmp_path / "a.csv", table, delimiter=",", header="Grey,Power (dBm)")
    assert hil.read_gamma(tmp_path / "a.csv") == pytest.approx(phase, abs=0.02)


WHOLE = zero_order(2.6 * np.pi * LINEAR)
DOUBTFUL = {
    "unfinished": (np.where(GREYS <= 125, WHOLE - 900, 0), "only greys 0 to 125 were measured"),
    "stuck": (WHOLE[np.minimum(GREYS, 160)], "only greys 0 to 159 were measured"),
    "unfilled": (np.where(GREYS <= 125, WHOLE, np.nan), "NaN.* 126 to number 255"),
    "saturated": (np.minimum(WHOLE, 1200), "saturated from grey 0"),
    "from mid-fringe": (zero_order(1.5 + 2.6 * np.pi * LINEAR), "does not start at its lowest or highest"),
    "dimmed for good": (WHOLE - 80 * (GREYS > 215), "steps suddenly between greys 215 and 216"),
    "dark": (zero_order(0 * LINEAR), "noise is"),
    "a phase": (7 * LINEAR, "π cannot be placed"),
    "a wrapped phase": (8 * LINEAR % (2 * np.pi), "jumps by most of its swing"),
}


@pytest.mark.parametrize(("power", "message"), DOUBTFUL.values(), ids=DOUBTFUL)
@pytest.mark.parametrize("kind", ["sweep", None])
def test_a_doubtful_sweep_is_refused_with_its_cause(read, power, message, kind):
    with pytest.raises(hil.InputError, match=rf"sweep\.npy.*{message}"):
        read(power, kind)
