"""The far field's calibration and `spots` on physics that we did not write: slmsuite's SLM and camera."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

import hil
from hil.calibrate.far_field.fitted import fitted_model
from hil_sim.emulation.far_field import wavefront_error_waves

if not os.environ.get("CI"):
    pytest.importorskip("slmsuite")

BENCH = Path(__file__).with_name("slmsuite_lab.toml")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:cupy is not installed")
def test_calibration_finds_the_beam_and_the_response_and_spots_are_even():
    with hil.open_bench(BENCH, target="hardware", allow_emission=True) as bench:
        calibration, spots = bench.run("calibrate"), bench.run("spots")
        gamma_rad, beam = bench.gamma["slm"].phase_rad, fitted_model(bench).beam().numpy()
    assert calibration.passed, calibration
    assert spots.passed, spots
    assert spots.metrics["spread"] <= 0.01
    assert spots.metrics["efficiency"] > 0.85

    lab = sys.modules["slmsuite_lab"]
    assert np.abs(gamma_rad - 2 * np.pi * lab.RESPONSE_TURNS).max() < 0.15
    # slmsuite's phase falls as the code rises, and we take it to rise, so we find the conjugate beam.
    assert wavefront_error_waves(lab.BEAM * np.exp(1j * lab.ABERRATION_RAD), beam.conj()) < 1 / 50
