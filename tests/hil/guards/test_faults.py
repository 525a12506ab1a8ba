"""Each fault, struck while the matrix is being measured, and the guard that catches it."""

import numpy as np
import pytest

import hil
from hil_sim.emulation.faults import Fault

pytestmark = pytest.mark.sim


def striking(name, *values, device=None):
    return pytest.param(
        *values, marks=pytest.mark.fault(name, frame=500, device=device), id=f"{name} {device or ''}"
    )


@pytest.mark.parametrize(
    "cause",
    [
        striking("stale-frame", "identical to the one before"),
        striking("recycled-buffer", "identical to the one before"),
        striking("free-running", "before its trigger"),
        striking("dropped-frame", "frames came"),
        striking("dimmed-frames", "the light dimmed"),
        striking("late-reply", "no reply"),
    ],
)
def test_a_transient_fault_is_retried_and_recorded(bench, cause):
    result = bench.run("tm")
    assert result.metrics["prediction_correlation"] > 0.99
    (retry,) = result.retries
    assert cause in retry


@pytest.mark.parametrize(
    "diagnosis",
    [
        striking("saturation", r"camera: saturated frames.*laser gives"),
        striking("laser-off", r"camera: dark frames.*laser is off"),
        striking("fibre-bump", "fibre: the fibre has moved"),
        striking("slow-slm", "slm: slow to settle"),
        striking("wrong-gamma", "slm: its gamma table"),
        striking("rescaled-pattern", r"slm: .*scaling"),
        striking("wrong-screen", "slm: patterns do not reach"),
        striking("left-aligned", r"camera: .*left-aligned"),
        striking("ignored-exposure", r"camera: .*ignored an exposure"),
        striking("flipped-axis", "camera: the image is flipped: its columns"),
        striking("flipped-axis", "slm: the panel is flipped", device="slm"),
        striking("shifted-window", "camera: the image has shifted by 0 rows and 6 columns"),
        striking("unplugged", "camera: the device is not connected"),
    ],
)
def test_a_lasting_fault_fails_the_run_by_name(bench, diagnosis):
    with pytest.raises(hil.BenchError, match=diagnosis):
        bench.run("focus")


def test_a_fault_in_the_last_frames_is_caught():
    last = hil.run("tm", "fibre-small").frames - 10
    with pytest.raises(hil.BenchError, match="fibre has moved"):
        hil.run("tm", "fibre-small", overrides={"faults": [{"name": "fibre-bump", "frame": last}]})


@pytest.mark.parametrize(
    ("transmission", "words"), [(1.0, "camera: saturated frames"), (0.0, "camera: dark frames")]
)
def test_too_much_or_too_little_light_fails_by_name(transmission, words):
    with pytest.raises(hil.BenchError, match=words):
        hil.run("tm", "fibre-small", overrides={"optics.filter.transmission": transmission})


@pytest.mark.fault("flipped-axis", frame=0)
def test_a_window_that_misses_the_core_is_caught(bench):
    with pytest.raises(hil.BenchError, match="when the window was cropped"):
        bench.run("calibrate")


@pytest.mark.fault("saturation", frame=0)
def test_a_laser_far_over_its_setpoint_is_turned_off(bench):
    with pytest.raises(hil.BenchError, match="it is now off"):
        bench.run("tm")
    assert bench.laser.read_power() == 0


def test_one_clipped_grain_is_refused_where_none_is_allowed(bench):
    speckle = [bench.phase_pattern(bench.rng("test").uniform(0, 7, (20, 20)), zoom=8)]
    exposure_s = hil.auto_expose(bench, speckle)
    bench.set_view(exposure_s=1.1 * exposure_s * 4095 / bench.measure(speckle).max())
    assert bench.measure(speckle).max() > 4000
    with pytest.raises(hil.BenchError, match="saturated"):
        bench.measure(speckle, saturated=0)


def test_dark_subtraction_goes_below_zero_instead_of_wrapping(bench):
    frames = bench.measure([bench.phase_pattern(np.zeros((8, 8)))] * 2)
    assert -10 < frames.min() < 0


def test_a_new_window_gets_a_new_dark_frame(bench):
    whole = bench.dark()
    bench.set_view(region=hil.Region(4, 8, 20, 30), binning=2)
    assert (whole.shape, bench.dark().shape) == ((128, 160), (20, 30))


@pytest.mark.parametrize(("dimmed", "share"), [(range(5, 9), 0.1), (range(2, 18), 0.1), (range(7, 8), 1.8)])
def test_frames_that_dimmed_or_flared_are_taken_again(bench, dimmed, share):
    patterns = [bench.phase_pattern(each, zoom=8) for each in bench.rng("test").uniform(0, 7, (20, 20, 20))]
    clean, read = bench.measure(patterns), bench.camera.read

    def disturbed_once(count, timeout_s):
        bench.camera.read, frames = read, read(count, timeout_s)
        frames.pixels[dimmed] = (frames.pixels[dimmed] - 8.0) * share + 8.5
        return frames

    bench.camera.read = disturbed_once
    assert bench.measure(patterns).sum(axis=(1, 2)) == pytest.approx(clean.sum(axis=(1, 2)), rel=0.08)


def test_a_pattern_that_is_dim_in_its_own_right_is_no_fault(bench):
    flat, scattering = (bench.phase_pattern(np.indices((160, 160))[0] * step) for step in (0.0, np.pi / 3))
    hil.auto_expose(bench, [flat])
    totals = bench.measure([flat] * 6 + [scattering] + [()] + [flat] * 2).sum(axis=(1, 2))
    assert totals[6:8].max() < totals[0] / 3 and not bench.acquirer.retries


@pytest.mark.parametrize("counts", [(7,), (3, 4), (3, 1), (3, 2, 2)])
def test_a_dip_is_retaken_in_short_blocks_too(counts):
    patterns = np.random.default_rng(0).uniform(0, 7, (20, 20))
    faults = [{"name": "dimmed-frames", "frame": 7}]  # after four dark frames and three lit ones
    with hil.open_bench("fibre-small", overrides={"faults": faults}) as bench:
        step = bench.phase_pattern(patterns, zoom=8)
        totals = np.concatenate([bench.measure([step] * count).sum(axis=(1, 2)) for count in counts])
    assert totals == pytest.approx(totals[0], rel=0.1) and bench.acquirer.retries


def test_fringes_that_drift_across_one_pixel_are_no_dip(bench):
    phases = bench.rng("test").uniform(0, 7, (300, 20, 20))
    with bench.lighting.reference():
        bench.set_view(region=hil.Region(56, 92, 1, 1), exposure_s=1e-3)
        assert len(bench.measure(bench.phase_pattern(each, zoom=8) for each in phases)) == 300
    assert not bench.acquirer.retries


def test_a_noisy_laser_is_not_taken_for_a_slow_panel():
    for seed in range(4):
        result = hil.run(
            "calibrate", "fibre-small", seed=seed, overrides={"devices.laser.emulator.noise": 0.03}
        )
        assert 0.04 < result.metrics["settle_s"] < 0.08


@pytest.mark.parametrize("fault", ["fibre-bump", "wrong-gamma"])
def test_a_change_just_as_the_sentinel_starts_does_not_spoil_the_footprint(bench, monkeypatch, fault):
    check, calls = bench.sentinel.check, []

    def then_strike():
        check()
        calls.append(bench.sentinel.watching)
        if len(calls) == 2:  # the rough sentinel's last look, before the strict one's first
            hil.emulators_of(bench)["slm"].world.inject(Fault(name=fault, frame=0))

    monkeypatch.setattr(bench.sentinel, "check", then_strike)
    assert bench.calibration.require(hil.PanelFootprint, "slm").size_px == pytest.approx((98, 98), rel=0.1)
