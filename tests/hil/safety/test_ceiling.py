import pytest

from devices.errors import SafetyError
from hil.benchfile.loading import bench_from_table
from hil.opening import open_bench

GLASS = {"kind": "diffuser", "shape": [8, 8], "pitch_m": 8e-6}


def test_the_ceiling_protects_the_most_brightly_lit_sample(tmp_path):
    table = {
        "format": 1,
        "wavelength_m": 532e-9,
        "devices": {"laser": {"max_power_w": 0.1}},
        "optics": {"bright": GLASS, "attenuator": {"transmission": 0.01}, "dim": GLASS},
        "safety": {"max_power_w": 1e-3},
    }
    with open_bench(bench_from_table(table, tmp_path, "two samples")) as bench:
        assert bench.laser.set_power(1e-3) == 1e-3
        with pytest.raises(SafetyError, match=r"would put 0\.002 W on the sample"):
            bench.laser.set_power(2e-3)
