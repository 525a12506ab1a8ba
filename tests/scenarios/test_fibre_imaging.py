"""Imaging with no reference arm. Written once, and run on every target."""

import pytest

# The fewest probes that retrieval takes, so that the wall clock can run it too.
pytestmark = pytest.mark.bench("fibre-small", needs=["fibre"], overrides={"scenarios.tm.sampling": 5})


def test_images_come_back_from_speckle(bench):
    result = bench.run("reconstruct")
    assert result.passed, result
    assert result.metrics["gain_over_mean_image"] > 0.3
