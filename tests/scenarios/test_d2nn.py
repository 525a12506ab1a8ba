"""The diffractive network's scenario. It is written once, and runs on every target."""

import pytest

pytestmark = pytest.mark.bench("d2nn-small", needs=["dmd", "slm"])


def test_calibration_brings_the_bench_to_its_ideal_accuracy(bench):
    result = bench.run(
        "classify", fine_tune_images=100, region_images=50, test_images=200, uncalibrated_images=30
    )
    assert result.passed, result
    assert result.outcome.arrays["confusion"].trace() == round(200 * result.metrics["accuracy"])
    assert result.metrics["uncalibrated_accuracy"] < result.metrics["accuracy"]
