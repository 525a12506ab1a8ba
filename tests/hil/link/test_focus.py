"""`power_ratio` against the emulator's own light, whatever the camera's depth and the file's figures."""

import numpy as np
import pytest
from pytest import approx

import hil
from hil.procedures.link.link import calibrated_link
from hil.runs import emulation
from hil_sim.emulation import oracle

WIDE_CORE = {"optics.fibre.core_diameter_m": 25e-6, "optics.input_relay.magnification": 25e-6 / 96 / 8e-6}


def graded_fibre(real_data, matrix=None):
    return {
        "wavelength_m": 1550e-9,
        "optics.fibre.core_diameter_m": 50e-6,
        "optics.fibre.na": 0.2,
        "optics.fibre.emulator": {
            "matrix": str(matrix or real_data / "fibre" / "TM_modes_5.0.npz"),
            "modes": str(real_data / "fibre" / "conversion_matrices.npz"),
        },
        "optics.input_relay.magnification": 50e-6 / 96 / 8e-6,
        "optics.output_relay.magnification": 5.5,
    }


def focus_and_truth(monkeypatch, built, wrong=None, seed=0):
    """Run `focus` on the bench that `built` gives, from a file whose `wrong` keys differ from it."""
    true_file, build = hil.load_bench("fibre-small", built), emulation.build_world
    monkeypatch.setattr(emulation, "build_world", lambda file, *rest: build(true_file, *rest))
    with hil.open_bench(true_file, overrides=wrong or {}, seed=seed) as bench:
        measure, foci = bench.measure, []

        def noting(steps, *arguments, **options):
            if options.get("saturated") == 0:
                foci.extend(steps)
            return measure(steps, *arguments, **options)

        bench.measure = noting
        result = bench.run("focus")
        window, margin = bench.view().region, 8
        points = result.outcome.arrays["points_px"] + margin
        bench.set_view(
            region=(window.top - margin, window.left - margin, *(side + 2 * margin for side in window.shape))
        )
        slm, camera = (hil.emulators_of(bench)[name] for name in ("slm", "camera"))
        best, ratios = (
            oracle.best_focus_share(slm, camera, 300 if built.items() >= WIDE_CORE.items() else 130),
            [],
        )
        for pattern, (row, column) in zip(foci, points, strict=True):
            bench.show(pattern)
            power_w = oracle.true_power_w(camera)
            ratios.append(power_w[row, column] / power_w.sum() / best[row, column])
    return result, np.mean(ratios)


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_the_ratio_is_true_at_any_depth(monkeypatch, bits):
    result, truth = focus_and_truth(monkeypatch, {"devices.camera.bits": bits})
    assert result.passed and 0.93 < truth < 0.99
    assert result.metrics["power_ratio"] == approx(truth, abs=0.02)


def test_a_fainter_halo_is_still_seen_at_8_bits(monkeypatch):
    result, truth = focus_and_truth(monkeypatch, WIDE_CORE | {"devices.camera.bits": 8})
    assert result.metrics["power_ratio"] == approx(truth, abs=0.02)


@pytest.mark.parametrize("factor", [0.85, 1.15])
@pytest.mark.parametrize(
    ("key", "value"), [("optics.fibre.na", 0.22), ("optics.output_relay.magnification", 16.2)]
)
def test_the_ratio_is_true_whatever_the_file_says(monkeypatch, key, value, factor):
    result, truth = focus_and_truth(monkeypatch, {}, {key: value * factor})
    assert result.metrics["power_ratio"] == approx(truth, abs=0.02)


def test_too_few_inputs_do_not_lower_the_ideal(monkeypatch):
    result, truth = focus_and_truth(monkeypatch, {"calibration.input_px": 14})
    assert not result.passed and result.metrics["power_ratio"] == approx(truth, abs=0.02)


@pytest.mark.parametrize("is_measured", [True, False], ids=["measured", "identity"])
def test_a_graded_core_has_its_own_ideal(monkeypatch, real_data, tmp_path, is_measured):
    np.save(tmp_path / "identity.npy", np.eye(55, dtype=complex))
    bench = graded_fibre(real_data, None if is_measured else tmp_path / "identity.npy")
    result, truth = focus_and_truth(monkeypatch, bench)
    assert result.passed, result
    assert result.metrics["power_ratio"] == approx(truth, abs=0.02)


def test_a_ratio_beyond_physics_fails_whatever_the_limit():
    """This camera sharpens each frame's brightest pixel, which no focus could do."""
    with hil.open_bench("fibre-small") as bench:
        bench.run("tm")
        read = bench.camera.read

        def sharpened(count, timeout_s):
            frames = read(count, timeout_s)
            for frame in frames.pixels:
                frame.flat[frame.argmax()] = min(1.3 * frame.max(), 4095)
            return frames

        bench.camera.read = sharpened
        result = bench.run("focus")
    assert result.metrics["power_ratio"] > 1.08
    assert not result.passed and "excess_over_ideal" in result.failures[0]


@pytest.mark.parametrize("factor", [0.85, 1.15])
def test_the_core_is_scored_at_its_measured_size(monkeypatch, factor):
    true_file, build = hil.load_bench("fibre-small"), emulation.build_world
    monkeypatch.setattr(emulation, "build_world", lambda file, *rest: build(true_file, *rest))
    with hil.open_bench(true_file, overrides={"optics.output_relay.magnification": 16.2 * factor}) as bench:
        assert calibrated_link(bench).core.sum() == approx(
            np.pi / 4 * (15e-6 * 16.2 * 1.03 / 5.86e-6) ** 2, rel=0.05
        )


@pytest.mark.parametrize("factor", [0.85, 1.3])
def test_a_wrong_magnification_before_the_fibre_costs_nothing(monkeypatch, factor):
    wrong = {"optics.input_relay.magnification": 0.01953125 * factor}
    result, truth = focus_and_truth(monkeypatch, {}, wrong)
    assert truth > 0.93 and result.metrics["power_ratio"] == approx(truth, abs=0.02)


def test_a_desktop_that_rescales_from_the_start_is_named():
    with pytest.raises(hil.BenchError, match="slm: its patterns are rescaled"):
        hil.run("focus", "fibre-small", overrides={"faults": [{"name": "rescaled-pattern", "frame": 0}]})
