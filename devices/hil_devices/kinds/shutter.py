"""A mechanical shutter."""

from typing import Protocol

from hil_devices.contracts import Device
from hil_devices.kinds.conformance import expect
from hil_devices.kinds.kind import Kind
from hil_devices.marks import setting
from hil_devices.settings import (
    Delay,
    Settings,
)


class ShutterSpec(Settings):
    """A mechanical shutter."""

    travel_s: Delay = 0.01
    """Time to open or close."""


class Shutter(Device, Protocol):
    spec: ShutterSpec

    @setting
    def set_open(self, is_open: bool) -> bool:
        """Move the blade, and return once it has arrived."""


def _conforms(shutter: Shutter) -> None:
    for is_open in (False, True, True, False):
        expect(shutter.set_open(is_open) is is_open, "set_open() returns the blade's position")


SHUTTER = Kind(
    "shutter",
    ShutterSpec,
    Shutter,
    "hil_sim.emulation.emulators.instruments:ShutterEmulator",
    _conforms,
    truth="hil_sim.emulation.truth:ShutterTruth",
    make_safe=lambda shutter: shutter.set_open(False),
    closes_safe=True,
    safety_rank=1,
    models={"shutter": ShutterSpec()},
    wire_driver={"name": "shutter", "resource": "any", "open": "OPEN", "close": "CLOSE"},
)
