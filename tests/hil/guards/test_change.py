import numpy as np
import pytest

from hil.bench.guards.diagnosis import change


@pytest.mark.parametrize("shape", [(2, 2), (4,)], ids=["image", "masked"])
def test_a_change_is_in_standard_deviations_whatever_the_mean(shape):
    before = np.reshape([98.0, 102.0, 98.0, 102.0], shape)
    assert change(before, before + 1) == 0.5


def test_one_number_changes_by_a_share_of_itself():
    assert change(np.array(-100.0), np.array(-99.0)) == 0.01
