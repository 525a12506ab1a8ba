"""The intensity method, the encodings and the drift refresh, against the emulators' truth."""

import numpy as np
import pytest

import hil
from hil.bench.facts import Crosstalk, Matrix
from hil.procedures.link.link import calibrated_link
from hil.procedures.link.measure import current_matrix, matrix_fact
from hil_models.metrics import complex_correlation
from hil_sim.emulation.oracle import true_matrix

SMALL_DMD = {
    "devices.dmd.shape": [192, 256],
    "devices.camera.shape": [128, 160],
    "devices.camera.emulator.offset_px": [-7.3, 12.6],
    "devices.defocused_camera.shape": [128, 160],
    "optics.beam.waist_m": 0.9e-3,
    "optics.fibre.core_diameter_m": 15e-6,
    "optics.filter.transmission": 1e-4,
    "optics.defocus.length_m": 4e-3,
    "optics.reference.share": 2e-5,
    "optics.reference.waist_m": 0.45e-3,
}


@pytest.fixture(scope="module")
def measured():
    """With a reference arm that gives no light."""
    with hil.open_bench(hil.load_bench("fibre-small", {"optics.reference.share": 0.0})) as bench:
        bench.run("calibrate")
        yield bench, bench.run("tm", method="intensity")


def against_truth(bench):
    link = calibrated_link(bench)
    tm, time_s = matrix_fact(bench).transmission, matrix_fact(bench).measured_s
    return tm.matrix, true_matrix(
        hil.emulators_of(bench)["slm"], "camera", link.region, link.inputs, link.outputs, time_s
    )


def test_the_matrix_is_true_in_its_rows_and_as_a_whole(measured):
    bench, result = measured
    matrix, truth = against_truth(bench)
    assert result.frames <= 8 * result.metrics["inputs"]
    assert np.mean([complex_correlation(*pair) for pair in zip(matrix, truth, strict=True)]) > 0.99
    assert complex_correlation(matrix, truth) > 0.97
    assert "found 4.3" in result.outcome.notes[0]  # 4 mm nominal, and 0.35 hidden


def test_amplitude_control_sharpens_the_focus(measured):
    bench, _ = measured
    phase_only, complex_field = (bench.run("focus", method=m, points=3) for m in ("optimised", "complex"))
    losses = [1 - result.metrics["power_ratio"] for result in (complex_field, phase_only)]
    assert -0.03 < losses[0] < losses[1] - 0.01
    assert bench.calibration.get(Crosstalk, "slm").sigma_px == pytest.approx(
        hil.emulators_of(bench)["slm"].truth.crosstalk_px, abs=0.05
    )


def test_an_hours_drift_is_followed_from_a_quarter_of_the_frames():
    with hil.open_bench("fibre-small") as bench:
        metrics = bench.run("drift", checks=2).metrics
        assert metrics["stale_correlation"] < 0.85
        assert metrics["refreshed_correlation"] >= 0.98
        assert metrics["frame_share"] <= 0.25
        assert complex_correlation(*against_truth(bench)) >= 0.98

        bench.clock.sleep(700)
        frames = bench.acquirer.frames
        link, _ = current_matrix(bench)
        assert 1.5 < (bench.acquirer.frames - frames) / link.input_count < 2.3


def test_a_second_camera_that_is_turned_too_far_is_named():
    overrides = {"devices.defocused_camera.emulator.rotation_rad": 0.5, "scenarios.tm.sampling": 5}
    with pytest.raises(hil.BenchError, match="defocused_camera: its frames match"):
        hil.run("tm", "fibre-small", overrides=overrides, method="intensity")


def test_two_polarisations_on_the_camera_are_named():
    path = [stop for stop in hil.load_bench("fibre-small").path if stop != "analyser"]
    overrides = {
        "optics.path": path,
        "optics.analyser": None,
        "optics.fibre.emulator.cross_polarisation": 0.5,
    }
    with pytest.raises(hil.BenchError, match="missing analyser"):
        hil.run("tm", "fibre-small", overrides=overrides, method="intensity", sampling=5)


def test_a_dmd_measures_focuses_and_images_by_lee_holograms():
    with hil.open_bench(hil.load_bench("fibre-dmd", SMALL_DMD)) as bench:
        assert bench.run("tm", method="intensity").passed
        assert bench.run("focus", method="complex", points=3).metrics["power_ratio"] > 0.9
        for task in ("amplitude", "phase"):
            result = bench.run("reconstruct", task=task, count=16, train_count=1000, width=64)
            assert result.metrics["correlation"] > 0.85  # an 8×8 image allows about 0.92


def test_a_dmd_in_a_beam_that_is_neither_straight_nor_tilted_enough_is_refused():
    with pytest.raises(hil.InputError, match=r"optics\.beam\.tilt_rad.*send the beam straight"):
        hil.run("tm", "fibre-dmd", overrides=SMALL_DMD | {"optics.beam.tilt_rad": [0.007, 0.0]})


def test_inputs_too_small_for_amplitude_are_refused_before_the_matrix():
    with hil.open_bench(hil.load_bench("fibre-small", {"calibration.input_px": 3})) as bench:
        with pytest.raises(hil.InputError, match="at least 4 pixels"):
            bench.run("reconstruct")
        assert bench.calibration.get(Matrix, "slm") is None
