import numpy as np
import pytest

from hil.bench.patterns import DmdPattern
from hil.runs.opening import open_bench
from hil_devices.contracts import Region
from hil_devices.errors import InputError


def test_an_exposure_must_hold_whole_periods_of_the_planes():
    grey = DmdPattern(np.ones((2, 4, 4), bool), [1e-3, 2e-3], Region(0, 0, 4, 4))
    with open_bench("d2nn-small") as bench:
        bench.set_view(exposure_s=6e-3)
        assert len(bench.snap([grey])) == 1
        for exposure_s in (5.9e-3, 6.1e-3):
            bench.set_view(exposure_s=exposure_s)
            with pytest.raises(InputError, match=r"cuts the 0\.003 s period"):
                bench.snap([grey])
