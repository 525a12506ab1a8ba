"""Benches with no shutter, a laser that is switched by hand, or both."""

import numpy as np
import pytest
from pytest import approx

import hil

PATH = [name for name in hil.load_bench("fibre-small").path if name != "shutter"]
BY_HAND = {"devices.laser.by_hand": True, "devices.laser.driver": None}
NO_SHUTTER = {"devices.shutter": None, "optics.path": PATH}
NEITHER = BY_HAND | NO_SHUTTER
LATE_SHUTTER = BY_HAND | {"optics.path": [*PATH[:5], "shutter", *PATH[5:]]}

LASER_CHECKS = {"laser_answers", "laser_emits"}
DARK_CHECKS = {"camera_in_the_dark", "defocused_camera_in_the_dark", "meter_in_the_dark"}


@pytest.fixture(scope="module")
def full_correlation():
    return hil.run("tm", "fibre-small").metrics["prediction_correlation"]


@pytest.mark.parametrize(
    ("missing", "not_made"),
    [(NO_SHUTTER, set()), (BY_HAND, LASER_CHECKS), (NEITHER, LASER_CHECKS | DARK_CHECKS)],
    ids=["shutter", "laser", "both"],
)
def test_it_does_as_well_as_the_full_bench(missing, not_made, full_correlation):
    with hil.open_bench("fibre-small", overrides=missing) as bench:
        health, tm, focus = map(bench.run, ["health", "tm", "focus"])
    assert health.passed and tm.passed and focus.passed
    assert tm.metrics["prediction_correlation"] == approx(full_correlation, abs=0.003)
    assert {name for name, verdict, _ in health.outcome.exhibits[0].rows if verdict == "not made"} == not_made
    assert not not_made & health.metrics.keys()


def darkness(overrides, exposure_s):
    with hil.open_bench("fibre-small", overrides=overrides) as bench:
        bench.set_view(exposure_s=exposure_s)
        bench.show(flat := bench.phase_pattern(np.zeros((96, 96))))
        with bench.lighting.reference():
            dark = bench.snapshots.dark("camera")
        assert np.array_equal(bench.state.patterns()["slm"].codes, flat.codes)
        assert bench.view().exposure_s == exposure_s
        return dark


@pytest.mark.parametrize(
    ("missing", "bits", "black_dn", "transmission"),
    [(NEITHER, 8, 100, 1e-5), (NEITHER, 16, 0, 1e-5), (NEITHER, 12, 8, 1e-3), (LATE_SHUTTER, 12, 8, 1e-5)],
)
def test_the_dark_frame_is_what_a_shutter_would_give(missing, bits, black_dn, transmission):
    camera = {
        "devices.camera.bits": bits,
        "devices.camera.emulator.black_dn": black_dn,
        "devices.camera.emulator.hot_pixels": 1e-3,
        "devices.laser.emulator.noise": 0.02,
        "optics.filter.transmission": transmission,
    }
    true, found = darkness(camera, 5e-3), darkness(camera | missing, 5e-3)
    assert (~true.sound).sum() > 10 and (true.sound != found.sound).sum() <= 3
    hot = ~true.sound & ~found.sound
    assert (found.mean - black_dn)[hot] == approx((true.mean - black_dn)[hot], rel=0.2)
    assert (found.mean - true.mean)[true.sound].std() < 0.1 + true.noise
    assert np.median(found.mean - true.mean) == approx(0, abs=0.1 + 0.1 * true.noise)
    if bits == 16:  # 7 electrons of a well of 32,000, though half of the noise is cut off
        assert [true.noise, found.noise] == approx([7 * 65535 / 32000] * 2, rel=0.1)


def test_a_black_level_of_100_is_healthy_at_8_bits():
    camera = {"devices.camera.bits": 8, "devices.camera.emulator.black_dn": 100}
    assert hil.run("health", "fibre-small", overrides=camera).passed


def test_a_run_is_resumed_and_replayed(tmp_path, monkeypatch):
    def stop(label, done, total):
        if label.startswith("Measuring"):
            raise KeyboardInterrupt

    monkeypatch.setattr("hil.results.report.write_report", lambda results, path: None)
    with pytest.raises(KeyboardInterrupt):
        hil.run("tm", "fibre-small", overrides=NEITHER, out=tmp_path, progress=stop)
    resumed = hil.resume(tmp_path)
    assert resumed.passed and hil.replay(tmp_path).metrics == resumed.metrics


def test_nothing_claims_to_have_stopped_or_read_the_laser():
    with hil.open_bench("fibre-small", overrides=NEITHER) as bench:
        for request in (
            bench.laser.read_power,
            lambda: bench.laser.set_emission(False),
            bench.lighting.darken,
        ):
            with pytest.raises(hil.InputError, match="switched by hand"):
                request()
        bench.sentinel.watch(pattern := bench.phase_pattern(bench.rng("x").uniform(0, 7, (20, 20)), zoom=8))
        hil.emulators_of(bench)["laser"].strike("laser-off")
        with pytest.raises(hil.BenchError, match=r"dark frames.*The laser cannot be read: check by hand"):
            bench.measure(pattern)


def test_the_ceiling_and_the_meter_keep_the_shutter_closed():
    with hil.open_bench("fibre-small", overrides=BY_HAND | {"devices.laser.setup.power_w": 0.06}) as bench:
        bench.lighting.darken()
        with pytest.raises(hil.SafetyError, match=r"over safety\.max_power_w"):
            bench.devices["shutter"].set_open(True)
        assert not hil.emulators_of(bench)["shutter"].is_open
    with hil.open_bench("fibre-small", overrides=BY_HAND) as bench:
        hil.emulators_of(bench)["laser"].strike("saturation")
        for _ in range(2):
            with pytest.raises(hil.SafetyError, match="the power ceiling does not hold"):
                bench.lighting.on()
            assert not hil.emulators_of(bench)["shutter"].is_open


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"devices.laser.by_hand": True}, "devices.laser.driver: a laser that is switched by hand has none"),
        ({"devices.laser": {"by_hand": True}}, "setup.power_w: state the power"),
        ({"devices.laser": None}, r"\[devices.laser\]\nby_hand = true"),
        (NO_SHUTTER | {"devices.laser": None, "optics.path": PATH[1:]}, r"\[devices.laser\]\nby_hand = true"),
    ],
)
def test_a_laser_that_is_declared_wrongly_or_not_at_all(overrides, words):
    with pytest.raises(hil.InputError, match=words):
        hil.run("health", "fibre-small", overrides=overrides)
