"""Benches that we did not design. `benches/ordinary_benches.py` runs hundreds of them."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import hil
from hil.benchfile.ordinary import ordinary_bench
from hil.procedures.link.measure import kept_matrix
from hil_sim.emulation.best_focus import TrueFoci
from hil_sim.emulation.oracle import true_matrix

STRAIGHT_DMD = {"devices.slm": {"model": "ti-dlp6500", "shape": [192, 256], "emulator": {"contrast": 1000.0}}}


def tilt_rad(*cycles_per_px):
    return [-each * 532e-9 / 8e-6 for each in cycles_per_px]


@pytest.mark.parametrize(
    ("base", "seed"), [(b, s) for b in ("fibre-small", "scatter-small") for s in (500, 501)]
)
def test_the_matrix_predicts_and_focuses_at_the_first_try(base, seed):
    with hil.open_bench(ordinary_bench(base, seed), seed=seed) as bench:
        assert 0.98 <= bench.run("tm").metrics["prediction_correlation"] < 1
        assert bench.run("focus", points=2).passed


def test_foci_are_nearly_as_good_as_the_truth_allows():
    with hil.open_bench("scatter-small") as bench:
        arrays = bench.run("focus", points=3).outcome.arrays
        link, _ = kept_matrix(bench)
        truth = TrueFoci(*(hil.emulators_of(bench)[name] for name in ("slm", "camera")))
        ours = np.array(
            [truth.of_codes(each.codes, each.region) for each in link.patterns(arrays["phases_rad"])]
        )
        best = truth.best(arrays["points_px"], link.input_px, by_share=False)
    peaks = np.arange(3), *arrays["points_px"].T
    assert 0.9 < ours[peaks].mean() / best[peaks].mean() < 1.02


def test_a_scatterer_gives_the_enhancement_of_theory_and_runs_every_scenario():
    with hil.open_bench("scatter-small") as bench:
        enhancement = bench.run("focus").metrics["enhancement"]
        link, _ = kept_matrix(bench)
        truth = true_matrix(
            hil.emulators_of(bench)["slm"], "camera", link.region, link.inputs, link.outputs, 0
        )
        amplitudes = np.linalg.norm(truth, axis=0)
        inputs = amplitudes.sum() ** 2 / (amplitudes**2).sum()
        assert (
            0.85 < enhancement / (np.pi / 4 * (inputs - 1) + 1) < 1.25
        )  # crosstalk dims speckle more than a focus
        assert bench.run("project", count=4) and bench.run("reconstruct", count=32)
        assert bench.run("drift", checks=1).passed


def test_binary_amplitude_gives_the_enhancement_of_its_own_theory():
    with hil.open_bench("scatter-small", overrides=STRAIGHT_DMD) as bench:
        assert bench.run("tm").passed
        result, tm = bench.run("focus"), kept_matrix(bench)[1]
        amplitudes = np.linalg.norm(tm.matrix, axis=0)
        inputs = amplitudes.sum() ** 2 / (amplitudes**2).sum()
        assert result.passed and 0.8 < result.metrics["enhancement"] / (1 + (inputs / 2 - 1) / np.pi) < 1.3
        with pytest.raises(hil.InputError, match="tilt the beam"):
            bench.run("reconstruct", task="phase")


def test_the_diffuser_example_runs_the_built_in_focus():
    result = hil.run("focus", Path(__file__).parents[3] / "examples" / "diffuser" / "bench.toml")
    assert result.passed and 40 < result.metrics["enhancement"] < 64


def test_calibration_measures_what_the_file_has_wrong():
    truth = {
        "devices.slm.emulator.stroke_rad": -12.0,
        "devices.slm.emulator.crosstalk_px": 0.9,
        "devices.slm.emulator.flicker_hz": 180.0,
        "devices.slm.emulator.flicker_rad": 0.2,
        "devices.defocused_camera.emulator.rotation_rad": np.pi / 2 + 0.06,
        "optics.input_relay.emulator.magnification": "+10%",
        "optics.output_relay.emulator.magnification": "-10%",
    }
    with hil.open_bench("fibre-small", overrides=truth) as bench:
        found, turn = bench.run("calibrate").metrics, bench.calibration.get(hil.Orientation, "camera")
        assert np.std(bench.gamma["slm"].phase_rad - hil.emulators_of(bench)["slm"].response) < 0.05
    assert (found["flicker_hz"], found["crosstalk_px"]) == (approx(180, abs=1), approx(0.9, abs=0.1))
    assert found["beam_width_px"] == approx(96 / 1.1, rel=0.1)
    assert found["beam_bandwidth"] == approx(0.0646 * 1.1 * 1.025, rel=0.1)
    assert found["core_diameter_px"] == approx(41.5 * 0.9, rel=0.04)
    assert found["speckle_bandwidth"] == approx(0.1496 / 0.9 * 1.025, rel=0.15)
    assert turn.transposed and abs(turn.rotation_rad) == approx(0.06 - 0.018, abs=0.015)


@pytest.mark.parametrize("key", ["optics.beam.tilt_rad", "optics.beam.emulator.tilt_rad"])
def test_a_tilted_beam_gets_its_grating_whether_or_not_the_file_knows(key):
    with hil.open_bench("scatter-small", overrides={key: tilt_rad(0, 0.25)}) as bench:
        found = bench.run("calibrate").metrics
        assert bench.run("tm").passed
    assert (found["carrier_row"], abs(found["carrier_column"])) == approx((0, 0.25), abs=0.02)
    assert abs(found["stroke_rad"]) == approx(6.88, abs=0.25)


def test_the_files_tilt_gives_a_falling_phase_its_sign():
    truth = {"optics.beam.tilt_rad": tilt_rad(0.1, -0.2), "devices.slm.emulator.stroke_rad": -9.0}
    with hil.open_bench("scatter-small", overrides=truth) as bench:
        gamma = bench.calibration.require(hil.Gamma, "slm")
    assert gamma.is_sign_measured and gamma.phase_rad[-1] == approx(-8.96, abs=0.25)


def test_a_carrier_that_holography_cannot_use_gives_way_to_intensities():
    with hil.open_bench(
        "fibre-small", overrides={"optics.reference.emulator.carrier_per_px": [0.45, 0.05]}
    ) as bench:
        result = bench.run("tm")
        assert result.passed and "measured from intensities" in result.outcome.notes[0]
        with pytest.raises(hil.BenchError, match="carrier"):
            bench.run("tm", method="holography")


def test_a_table_of_the_wrong_sign_is_negated_and_stays_so(tmp_path):
    rows = "".join(f"{code},{6.9115 * (code / 256) ** 1.3}\n" for code in range(256))
    (tmp_path / "table.csv").write_text("grey,phase (rad)\n" + rows)
    keys = {
        "optics.beam.tilt_rad": tilt_rad(0, 0.2),
        "devices.slm.emulator.stroke_rad": -6.9115,
        "devices.slm.setup.gamma_table": tmp_path / "table.csv",
    }
    first = hil.run("calibrate", "scatter-small", overrides=keys, out=tmp_path / "run", record=False)
    keys["calibration.file"] = tmp_path / "run" / "calibration.json"
    again = hil.run("calibrate", "scatter-small", overrides=keys)
    assert "negated" in first.outcome.notes[0] and again.frames < first.frames / 5
    assert first.metrics["stroke_rad"] == again.metrics["stroke_rad"] == approx(-6.876, abs=0.01)

    keys["devices.camera.setup.window"] = [50, 90, 6, 6]
    assert hil.run("tm", "scatter-small", overrides=keys).metrics["outputs"] == 36
