import subprocess
import sys

import pytest
from pydantic import ValidationError

from hil_devices.clock import WallClock
from hil_devices.drivers.registry import SHIPPED, open_driver, parse_driver
from hil_devices.errors import DeviceError, InputError
from hil_devices.kinds.shutter import ShutterSpec

THIRD_PARTY = """
from hil_devices.drivers.options import DriverOptions
from hil_devices.drivers.registry import Driver

class Options(DriverOptions):
    pin: int

class Flag:
    def __init__(self, name, spec, options, clock):
        self.pin = options.pin

FLAG = Driver(Options, {"shutter": "acme:Flag"}, "acme", "Check the pin.")
BROKEN = Driver(Options, {"shutter": "acme_sdk:Flag"}, "acme[sdk]", "")
"""


@pytest.fixture
def acme(tmp_path, monkeypatch):
    (tmp_path / "acme.py").write_text(THIRD_PARTY, encoding="utf-8")
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n", encoding="utf-8")
    entries = "[optics_hil.drivers]\nflag = acme:FLAG\nbroken = acme:BROKEN\n"
    (info / "entry_points.txt").write_text(entries, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)


def test_a_third_party_driver_registers_through_an_entry_point(acme):
    options = parse_driver("shutter", {"name": "flag", "pin": 4})
    assert open_driver("shutter", ShutterSpec(), options, WallClock()).pin == 4


def test_a_missing_library_says_what_to_install(acme):
    options = parse_driver("shutter", {"name": "broken", "pin": 4})
    with pytest.raises(DeviceError, match=r'acme_sdk.*pip install "acme\[sdk\]"'):
        open_driver("shutter", ShutterSpec(), options, WallClock())


@pytest.mark.parametrize(
    ("table", "error", "complaint"),
    [
        ({"name": "dispaly"}, InputError, "one of basler, cobolt, display"),
        ({"screen": "HDMI-1"}, InputError, "not None"),
        ({"name": "basler", "serial": "1"}, InputError, "does not drive a slm: use one of display, slmsuite"),
        ({"name": "display"}, ValidationError, "screen"),
        ({"name": "display", "screen": "HDMI-1", "scale": 2}, ValidationError, "scale"),
        ({"name": "slmsuite", "device": "os:system"}, ValidationError, "device"),
    ],
)
def test_a_wrong_table_is_refused(table, error, complaint):
    with pytest.raises(error, match=complaint):
        parse_driver("slm", table)


@pytest.mark.parametrize(
    ("typed", "address"),
    [("com3", "ASRL3::INSTR"), ("/dev/ttyUSB0", "ASRL/dev/ttyUSB0::INSTR"), ("ASRL3::INSTR", "ASRL3::INSTR")],
)
def test_a_serial_port_may_go_by_its_own_name(typed, address):
    assert parse_driver("laser", {"name": "cobolt", "resource": typed}).resource == address


def test_tables_are_checked_without_any_vendor_library():
    vendors = {"pygame", "pypylon", "pymmcore_plus", "pyvisa", "ALP4", "hid", "slmsuite", "cv2", "torch"}
    script = f"import sys, hil_devices.drivers.registry; assert not {vendors} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_manual_lists_every_driver_and_option(pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "drivers.md").read_text(encoding="utf-8")
    words = {*SHIPPED, *(key for driver in SHIPPED.values() for key in driver.options.model_fields)}
    assert [word for word in words if f"`{word}`" not in manual] == []
