import math

import pytest

from hil.results.limit import Limit
from hil.results.outcome import Outcome
from hil.results.result import Result


def passes(metrics, limit):
    return Result("mine", "lab", "sim", 0, Outcome(metrics), {"score": limit}, 0, "", 0.0).passed


@pytest.mark.parametrize("limit", [Limit(min=0), Limit(max=1), Limit(min=0, max=1)], ids=repr)
@pytest.mark.parametrize("metrics", [{"score": math.nan}, {}], ids=["nan", "missing"])
def test_a_metric_that_is_no_number_never_passes(metrics, limit):
    assert not passes(metrics, limit)


def test_a_limit_includes_both_of_its_bounds():
    verdicts = [passes({"score": score}, Limit(min=0, max=1)) for score in (-0.01, 0, 1, 1.01)]
    assert verdicts == [False, True, True, False]
