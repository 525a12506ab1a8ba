import pytest

from hil_devices.checks import check_region
from hil_devices.contracts import Region
from hil_devices.errors import OutOfRangeError

SHAPE = (4, 6)


def test_a_region_may_touch_every_edge():
    check_region("panel", Region(0, 0, *SHAPE), SHAPE)


@pytest.mark.parametrize(
    "sides", [(-1, 0, 2, 2), (0, -1, 2, 2), (3, 0, 2, 2), (0, 5, 2, 2), (0, 0, 0, 2), (0, 0, 2, 0)]
)
def test_a_region_that_is_empty_or_over_any_edge_is_refused(sides):
    with pytest.raises(OutOfRangeError, match=r"panel: .* does not lie within 4×6"):
        check_region("panel", Region(*sides), SHAPE)
