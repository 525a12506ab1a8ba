"""The watchdog, with a lab's own driver."""

import hil
from hil.bench.safety.watchdog import Watchdog

LAB = """
from pathlib import Path

import hil

print("the vendor's library says hello")


class Laser:
    def __init__(self, name, spec, options, clock):
        self.name, self.spec = name, spec

    def set_emission(self, on):
        Path(__file__).with_name("emission").write_text(str(on))
        return on

    def close(self):
        pass


DRIVER = hil.Driver(hil.DriverOptions, {"laser": "talkative_lab:Laser"}, "", "")
"""
BENCH = """
format = 1
wavelength_m = 633e-9
devices.laser = { max_power_w = 1e-3, driver = { name = "talkative_lab:DRIVER" } }
devices.camera = { shape = [8, 8], pitch_m = 8e-6 }
optics.path = ["laser", "camera"]
"""


def test_a_driver_that_prints_is_still_darkened(tmp_path, monkeypatch):
    (tmp_path / "talkative_lab.py").write_text(LAB)
    (tmp_path / "bench.toml").write_text(BENCH)
    monkeypatch.syspath_prepend(tmp_path)
    laser = hil.load_bench(tmp_path / "bench.toml").devices["laser"]
    Watchdog({"laser": (laser.spec, laser.driver)}).release(is_dark=False)
    assert (tmp_path / "emission").read_text() == "False"
