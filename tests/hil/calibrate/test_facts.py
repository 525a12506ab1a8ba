"""The store of facts, as a user of an open bench meets it."""

import numpy as np
import pytest

import hil
from hil.bench.facts import CameraFootprint, Crosstalk, Gamma, Gaps, Matrix, Settling
from hil.procedures.link.measure import current_matrix


@pytest.fixture
def fibre():
    with hil.open_bench("fibre-small") as bench:
        yield bench


def test_one_step_gives_several_facts_and_runs_once(fibre):
    gamma = fibre.calibration.require(Gamma, "slm")
    frames = fibre.acquirer.frames
    assert fibre.calibration.require(Settling, "slm").wait_s == fibre.settle_s["slm"] < 0.1
    assert fibre.calibration.require(CameraFootprint, "camera").window == fibre.view().region
    assert fibre.gamma["slm"].phase_rad[-1] == gamma.phase_rad[-1] > 2.1 * np.pi
    assert fibre.acquirer.frames == frames


def test_forgetting_forgets_every_fact(fibre):
    ramp = np.linspace(0, 6, 64).reshape(8, 8)
    uncalibrated = fibre.phase_pattern(ramp).codes
    assert 0.2 < fibre.calibration.require(Crosstalk, "slm").sigma_px < 1
    assert not np.array_equal(fibre.phase_pattern(ramp).codes, uncalibrated)
    fibre.calibration.forget()
    assert np.array_equal(fibre.phase_pattern(ramp).codes, uncalibrated)
    assert fibre.settle_s["slm"] == fibre.UNCALIBRATED_SETTLE_S["slm"]
    assert fibre.calibration.get(Crosstalk, "slm") is None


def test_a_failed_run_forgets_the_calibration(fibre):
    @hil.scenario()
    def fails(bench, options):
        bench.calibration.require(Gamma, "slm")
        raise hil.BenchError("knocked")

    with pytest.raises(hil.BenchError, match="knocked"):
        fibre.run(fails)
    assert not fibre.calibration.facts()


@pytest.mark.parametrize(
    ("kind", "device", "message"),
    [(Gamma, "camera", "no step measures"), (Gaps, "camera", "no step measures"), (Gamma, "slm9", "'slm'")],
)
def test_a_fact_that_no_step_measures_is_refused_in_the_dark(fibre, kind, device, message):
    with pytest.raises(hil.InputError, match=message):
        fibre.calibration.require(kind, device)
    assert fibre.acquirer.frames == 0


def test_a_wait_on_a_diffractive_bench_needs_no_model():
    with hil.open_bench("d2nn-small", overrides={"devices.slm2.setup.settle_s": 0.2}) as bench:
        assert bench.calibration.require(Settling, "slm1").wait_s < 0.1
        assert bench.calibration.require(Settling, "slm2").wait_s == 0.2
        assert bench.calibration.get(Gaps, "camera") is None


def test_the_matrix_is_reused_only_for_its_own_method(fibre):
    first = fibre.calibration.require(Matrix, "slm")
    assert first.method == "holography"
    assert current_matrix(fibre)[1] is current_matrix(fibre, "holography")[1] is first.transmission
    current_matrix(fibre, "phase-stepping")
    second = fibre.calibration.require(Matrix, "slm")
    assert second.method == "phase-stepping" and second.measured_s > first.measured_s
