"""Ordinary benches cover each range, and each of them can be stored and emulated."""

import json
import pickle
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from pytest import approx

import hil
from hil import strategies
from hil.benchfile.loading import bench_from_table
from hil.benchfile.ordinary import draw_bench, ordinary_bench
from hil.runs.emulation import build_world
from hil_devices.clock import VirtualClock
from hil_sim.emulation.oracle import true_power_w

BASE = hil.load_bench("fibre-small")
SLM, CAMERA = "devices.slm.emulator", "devices.camera.emulator"


@cache
def benches():
    return [ordinary_bench(BASE, seed) for seed in range(120)]


def drawn(key):
    """The key's value on each bench that has it."""
    values = [file.table for file in benches()]
    for word in key.split("."):
        values = [table[word] for table in values if word in table]
    return np.array(values)


def assert_even(values, low, high):
    shares = (np.ravel(values) - low) / (high - low)
    assert -1e-9 <= shares.min() < 0.08 and 0.92 < shares.max() <= 1 + 1e-9
    assert np.median(shares) == approx(0.5, abs=0.2)


@pytest.mark.parametrize(
    ("key", "low", "high"),
    [
        (f"{SLM}.backplane_waves", -2, 2),
        (f"{SLM}.ripple_rad", 0, 0.5),
        (f"{SLM}.crosstalk_px", 0.3, 1),
        (f"{SLM}.crosstalk_skew", -0.4, 0.4),
        (f"{SLM}.crosstalk_spread_px", -0.5, 0.5),
        (f"{SLM}.unmodulated", 0, 0.08),
        (f"{SLM}.flicker_rad", 0, 0.1 * np.pi),
        (f"{SLM}.settle_s", 0.01, 0.2),
        (f"{SLM}.rotation_rad", -np.radians(2), np.radians(2)),
        (f"{CAMERA}.black_dn", 0, 100),
        (f"{CAMERA}.hot_pixels", 0, 1e-3),
        ("devices.camera.bits", 8, 16),
        ("devices.laser.emulator.noise", 0, 0.02),
        ("devices.laser.emulator.drift", 0, 0.03),
        ("optics.output_relay.emulator.magnification", 0.9 * 16.2, 1.1 * 16.2),
        ("optics.input_relay.emulator.aberration_rad", 0, 0.5),
        ("optics.fibre.emulator.na", 0.9 * 0.22, 1.1 * 0.22),
        ("optics.fibre.emulator.core_diameter_m", 0.95 * 15e-6, 1.05 * 15e-6),
        ("optics.fibre.emulator.cross_polarisation", 0, 0.5),
        ("optics.fibre.emulator.mode_loss_db", 0, 3),
        ("optics.fibre.emulator.drift_mixing", 0, 1),
        ("optics.defocus.emulator.length_m", 0.95 * 4e-3, 1.05 * 4e-3),
        ("optics.beam.emulator.waist_m", 0.7 * 0.9e-3, 1.3 * 0.9e-3),
        ("optics.reference.emulator.curvature_waves", -3, 3),
    ],
)
def test_each_range_is_covered_evenly(key, low, high):
    assert_even(drawn(key), low, high)


@pytest.mark.parametrize(
    ("key", "nominal", "most"),
    [
        ("optics.filter.emulator.transmission", 1e-5, 3),
        ("optics.reference.emulator.share", 2e-5, 10),
        (f"{SLM}.crosstalk_exponent", (0.8 * 4) ** 0.5, 5**0.5),
        (f"{SLM}.settle_ratio", 1, 4),
        (f"{SLM}.crosstalk_aspect", 1, 1.5),
    ],
)
def test_each_factor_is_even_in_its_logarithm(key, nominal, most):
    assert_even(np.log(drawn(key) / nominal), -np.log(most), np.log(most))


def test_responses_orientations_and_profiles_are_all_met():
    strokes, is_s_curve = drawn(f"{SLM}.stroke_rad"), drawn(f"{SLM}.s_curve") > 0
    assert_even(abs(strokes), 1.8 * np.pi, 4.5 * np.pi)
    assert_even(drawn(f"{SLM}.gamma")[~is_s_curve], 0.7, 1.6)
    halves = [strokes < 0, is_s_curve, *drawn(f"{SLM}.flip").T, drawn(f"{CAMERA}.rolling_shutter")]
    assert np.mean([*halves, drawn("optics.fibre.profile") == "graded"], axis=1) == approx(0.5, abs=0.15)
    assert {*drawn("devices.slm.bits")} == {8, 10, 12, 16}
    quarters, rest = np.divmod(drawn(f"{CAMERA}.rotation_rad") + np.pi / 4, np.pi / 2)
    assert len({*zip(quarters, *drawn(f"{CAMERA}.flip").T, strict=True)}) == 8
    assert_even(np.degrees(rest), 42, 48)
    assert drawn(f"{SLM}.lit_px").min() > 1.5 * 96 * 0.95 / 1.1
    assert not len(drawn("optics.attenuator.emulator")), "the safety ceiling relies on this filter"


def test_each_device_is_missing_from_a_quarter():
    present = [len(drawn(f"devices.{name}")) for name in ("shutter", "meter", "defocused_camera")]
    present += [len(drawn("optics.reference")), 120 - drawn("devices.laser.by_hand").sum()]
    assert np.divide(present, 120) == approx(0.75, abs=0.12)


def test_the_carrier_runs_from_twice_the_bandwidth_to_what_the_pixels_hold():
    shares, angles = [], []
    for parts in (file.true_layout.parts for file in benches() if "reference" in file.parts):
        carrier = np.array(parts["reference"].emulator.carrier_per_px)
        least = 2 * parts["fibre"].na / parts["output_relay"].magnification * 5.86e-6 / 532e-9
        size = np.hypot(*carrier)
        shares.append((size - least) / (0.5 * size / abs(carrier).max() - least))
        angles.append(np.arctan2(*carrier))
    assert_even(shares, 0, 1)
    assert_even(angles, -np.pi, np.pi)


def test_a_bench_follows_from_its_seed_and_from_its_stored_table():
    file = benches()[7]
    assert file.table == ordinary_bench("fibre-small", 7).table != benches()[8].table
    stored = bench_from_table(json.loads(json.dumps(file.table)), file.folder, file.name)
    assert (stored.devices, stored.parts, stored.path) == (file.devices, file.parts, file.path)
    assert pickle.loads(pickle.dumps(file)) == file


def test_the_simplest_draw_keeps_every_device_and_figure():
    file = draw_bench(BASE, lambda: 0.0)
    assert file.devices.keys() == BASE.devices.keys()
    assert file.true_layout.rays("slm", "defocused_camera") == approx(
        BASE.layout.rays("slm", "defocused_camera")
    )


@pytest.mark.parametrize("preset", ["fibre-small", "scatter-small", "d2nn-small"])
def test_the_strategys_benches_carry_light_to_the_camera(preset):
    @given(strategies.benches(preset))
    @settings(max_examples=3)
    def check(file):
        world = build_world(file, VirtualClock())
        world.devices["laser"].set_emission(True)
        world.clock.sleep(1)
        camera = world.devices["camera"]
        camera.set_window(hil.Region(*(side // 2 - 16 for side in camera.spec.shape), 32, 32))
        assert 1e-15 < true_power_w(camera).sum() < 1e-6

    check()
