import numpy as np
import pytest

from hil_devices.codecs import PHASE_STEPS, TAU, GammaTable


@pytest.mark.parametrize("turns", [-1, 0, 2])
def test_a_phase_goes_to_the_nearest_step_before_it_takes_a_code(turns):
    """Of 65,536 steps, 128 is the first that belongs to code 1 of a linear 8-bit table."""
    steps = np.array([127.4, 127.6]) + turns * PHASE_STEPS
    assert GammaTable.linear().encode(steps * TAU / PHASE_STEPS).tolist() == [0, 1]
