import os
from pathlib import Path

import numpy as np
import pytest

import hil

if not os.environ.get("CI"):
    pytest.importorskip("openwfs")

SEGMENTS = 8
SPOTS = [(row, column) for row in range(8, 25, 4) for column in range(8, 25, 4)]


@pytest.mark.sim
@pytest.mark.bench(Path(__file__).parents[2] / "examples" / "diffuser" / "bench.toml")
def test_an_unmodified_algorithm_focuses_near_the_theoretical_limit(bench):
    from openwfs.algorithms import StepwiseSequential

    from hil.openwfs import Camera, Slm

    slm, camera = Slm(bench, hil.Region.centred((96, 96), bench.slm.spec.shape)), Camera(bench)

    def rate(phase):
        slm.set_phases(phase)
        return np.asarray(camera.read()) / bench.view().exposure_s

    slm.set_phases(0)
    hil.auto_expose(bench, [()])
    matrix = StepwiseSequential(camera, slm, phase_steps=4, n_x=SEGMENTS, n_y=SEGMENTS).execute().t
    bench.set_view(exposure_s=bench.view().exposure_s / 20)
    speckle = np.mean(
        [rate(phase) for phase in bench.rng("speckle").uniform(0, 2 * np.pi, (100, 8, 8))], axis=0
    )
    enhancements = [rate(-np.angle(matrix[spot]))[spot] / speckle[spot] for spot in SPOTS]
    assert np.mean(enhancements) >= 0.8 * (np.pi / 4 * (SEGMENTS**2 - 1) + 1)
