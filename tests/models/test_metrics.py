import numpy as np
import pytest

from hil_models.metrics import pearson


def test_a_blank_image_correlates_zero_and_leaves_the_others_alone():
    ramp = np.arange(6.0).reshape(2, 3)
    blank = np.full_like(ramp, 7)
    scores = pearson(np.stack([blank, ramp, ramp]), np.stack([ramp, blank, 2 * ramp + 1]))
    assert scores == pytest.approx([0, 0, 1])
