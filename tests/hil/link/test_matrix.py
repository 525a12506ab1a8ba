"""Calibration and the matrix against the emulators' truth, which only tests may see."""

import numpy as np
import pytest
import torch

import hil
from hil.bench.facts import PanelFootprint
from hil.procedures.link.link import calibrated_link
from hil.procedures.link.measure import current_matrix, matrix_fact
from hil_models.metrics import complex_correlation
from hil_sim.emulation.oracle import true_matrix

pytestmark = pytest.mark.sim

# A lopsided crosstalk shifts every pattern a little, which a measured matrix takes up and the true one lacks.
HOLOGRAPHY_WITHOUT_SKEW = {"scenarios.tm.method": "holography", "devices.slm.emulator.crosstalk_skew": None}


def truth_correlation(bench):
    """Row by row, since only a defocused camera shows the curve of the wavefront across the rows."""
    link, tm = current_matrix(bench)
    slm, time_s = hil.emulators_of(bench)["slm"], matrix_fact(bench).measured_s
    truth = true_matrix(slm, "camera", link.region, link.inputs, link.outputs, time_s)
    turns = np.exp(1j * np.angle(np.einsum("oi,oi->o", tm.matrix.conj(), truth)))
    return complex_correlation(tm.matrix * turns[:, None], truth)


@pytest.mark.parametrize(
    ("preset", "seed"),
    [("fibre-small", 1), *(pytest.param("fibre", seed, marks=pytest.mark.slow) for seed in range(3))],
)
def test_calibration_and_holography_find_the_truth(preset, seed):
    with hil.open_bench(preset, seed=seed) as bench:
        found, emulators = calibrated_link(bench).light, hil.emulators_of(bench)
        slm, camera = emulators["slm"], emulators["camera"]
        assert np.sqrt(np.mean((bench.gamma["slm"].phase_rad - slm.response) ** 2)) <= 0.03
        assert slm.truth.latency_s + slm.truth.settle_s <= bench.settle_s["slm"] <= 0.07
        for device, centre, within_px in (
            (slm, bench.calibration.get(PanelFootprint, "slm").centre_px, 4),
            (camera, np.add(found.window[:2], found.centre_px), 1),
        ):
            axis = (np.array(device.spec.shape) - 1) / 2 + device.truth.offset_px
            assert np.abs(centre - axis).max() < within_px
        assert bench.run("tm").passed
        assert truth_correlation(bench) >= 0.99


@pytest.mark.parametrize("basis", ["plane-wave", "hadamard", "pixel"])
@pytest.mark.parametrize("method", ["holography", "phase-stepping"])
def test_each_method_works_in_each_basis(bench, method, basis):
    assert bench.run("tm", method=method, basis=basis).passed
    assert truth_correlation(bench) >= 0.99


@pytest.mark.parametrize("preset", ["fibre-small", pytest.param("fibre", marks=pytest.mark.slow)])
def test_gamma_calibration_and_drift_tracking_each_halve_the_error(preset, tmp_path):
    def error(overrides):
        with hil.open_bench(preset, overrides=overrides | HOLOGRAPHY_WITHOUT_SKEW) as bench:
            return 1 - truth_correlation(bench)

    datasheet = tmp_path / "linear.csv"
    datasheet.write_text("grey,phase (rad)\n" + "".join(f"{n},{n * np.pi / 128}\n" for n in range(256)))
    calibrated = error({})
    assert error({"devices.slm.setup.gamma_table": datasheet}) >= 2 * calibrated
    assert error({"scenarios.tm.track_every": 0}) >= 2 * calibrated


@pytest.mark.parametrize("preset", ["fibre-small", pytest.param("fibre", marks=pytest.mark.slow)])
def test_frames_are_the_same_at_any_chunk_size_and_thread_count(preset, monkeypatch):
    monkeypatch.setattr("hil_sim.emulation.world._THREADED_SAMPLES", 0)

    def digest(chunk, threads, seed=0):
        torch.set_num_threads(threads)
        return hil.run("tm", preset, seed=seed, overrides={"acquisition.chunk": chunk}).frames_sha256

    before = torch.get_num_threads()
    try:
        digests = {digest(chunk, threads) for chunk in (1, 7, 256) for threads in (1, 2)}
        assert len(digests) == 1
        assert digest(256, 2, seed=1) not in digests
    finally:
        torch.set_num_threads(before)


def test_optimised_phases_beat_the_papers_inverse(bench):
    inverse, optimised = (bench.run("project", method=method) for method in ("inverse", "optimised"))
    assert 0.75 < inverse.metrics["correlation"] < optimised.metrics["correlation"] - 0.01


def test_a_stored_calibration_is_used_until_the_bench_changes(tmp_path):
    measured = hil.run("calibrate", "fibre-small", out=tmp_path / "run")
    stored = {"calibration.file": tmp_path / "run" / "calibration.json"}
    assert hil.run("calibrate", "fibre-small", overrides=stored).frames < measured.frames / 5
    assert "calibrated again" in hil.run("tm", "fibre-small", seed=1, overrides=stored).outcome.notes[0]
    with pytest.raises(hil.BenchError, match="flipped"):
        hil.run("tm", "fibre-small", overrides=stored | {"faults": [{"name": "flipped-axis", "frame": 0}]})
    with pytest.raises(hil.InputError, match="another bench: wavelength_m"):
        hil.run("tm", "fibre-small", overrides=stored | {"wavelength_m": 633e-9})


@pytest.mark.parametrize("preset", ["fibre-small", pytest.param("fibre", marks=pytest.mark.slow)])
def test_a_real_fibre_is_measured_back_and_focused_through(preset, real_data):
    overrides = {
        "wavelength_m": 1550e-9,
        "optics.fibre.core_diameter_m": 50e-6,
        "optics.fibre.na": 0.2,
        "optics.fibre.emulator.matrix": real_data / "fibre" / "TM_modes_5.0.npz",
        "optics.fibre.emulator.modes": real_data / "fibre" / "conversion_matrices.npz",
    }
    if preset == "fibre-small":
        overrides |= {"optics.input_relay.magnification": 0.055, "optics.output_relay.magnification": 5.2}
    with hil.open_bench(preset, overrides=overrides) as bench:
        assert bench.run("tm").passed
        assert truth_correlation(bench) >= 0.99
        assert bench.run("focus").metrics["enhancement"] > np.pi / 4 * 55 / 2


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_full_bench_focuses_and_projects_real_images(seed, real_data):
    with hil.open_bench("fibre", seed=seed) as bench:
        assert bench.run("focus").metrics["power_ratio"] >= 0.75
        for name in ("emnist-letters", "mnist"):
            assert bench.run("project", data=real_data / name, count=100).metrics["correlation"] >= 0.98
