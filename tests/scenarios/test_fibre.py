"""The fibre scenarios. Each test is written once, and runs on every target."""

import pytest

pytestmark = pytest.mark.bench("fibre-small", needs=["fibre"])


@pytest.mark.parametrize("scenario", ["health", "calibrate", "tm", "focus", "project"])
def test_scenario_meets_its_limits(bench, scenario):
    result = bench.run(scenario)
    assert result.passed, result
