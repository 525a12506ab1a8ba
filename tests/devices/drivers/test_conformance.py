import dataclasses

import pytest

from hil_devices.drivers.registry import SHIPPED
from hil_devices.kinds.shipped import KINDS, check_conformance

PAIRS = [(name, kind) for name, driver in SHIPPED.items() for kind in driver.classes]


@pytest.mark.parametrize("kind", KINDS)
def test_emulator_conforms(emulator, kind):
    check_conformance(emulator(kind), emit_w=1e-3)


@pytest.mark.wire
@pytest.mark.parametrize(("driver", "kind"), PAIRS)
def test_driver_conforms(emulator, connect, drive, driver, kind):
    check_conformance(drive(connect(emulator(kind), driver)), emit_w=0.01)


def recount(camera):
    read = camera.read
    camera.read = lambda *arguments: dataclasses.replace(
        frames := read(*arguments), counters=frames.counters + 1
    )


def clamp(laser):
    set_power = laser.set_power
    laser.set_power = lambda power_w: set_power(min(max(power_w, 0), laser.spec.max_power_w))


@pytest.mark.parametrize(
    ("kind", "spoil", "complaint"),
    [
        ("camera", recount, "count from 0"),
        ("laser", clamp, "raises OutOfRangeError"),
        ("slm", lambda slm: setattr(slm, "show", lambda codes, region: None), "above the top level"),
        ("dmd", lambda dmd: setattr(dmd, "show", lambda *_: (1e-3,) * 3), "keep their ratios"),
        ("meter", lambda meter: setattr(meter, "set_wavelength", lambda m: m * 1e9), "in metres"),
        ("shutter", lambda shutter: setattr(shutter, "set_open", lambda _: False), "blade's position"),
    ],
)
def test_a_breach_is_named(emulator, kind, spoil, complaint):
    device = emulator(kind)
    spoil(device)
    with pytest.raises(AssertionError, match=complaint):
        check_conformance(device)
