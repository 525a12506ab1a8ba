"""A continuous-wave laser."""

import math
from typing import Annotated, Any, Protocol

from pydantic import Field, model_validator

from hil_devices.checks import check_range
from hil_devices.contracts import Device
from hil_devices.errors import InputError
from hil_devices.kinds.conformance import expect, refuses
from hil_devices.kinds.kind import Kind
from hil_devices.marks import reading, setting
from hil_devices.settings import (
    Flag,
    NonNegative,
    Number,
    Power,
    Settings,
)

HOW_TO_DECLARE = """\
Its power must be known, to check the safety ceiling. For a laser that is switched by hand, add these lines,
and put "laser" first in optics.path:

[devices.laser]
by_hand = true
setup = { power_w = 0.005 }  # what it gives, in watts"""


class LaserSpec(Settings):
    """A continuous-wave laser."""

    max_power_w: Power
    """Highest power at the laser's aperture. One that is switched by hand needs none."""
    warm_up_s: Annotated[Number, Field(ge=0, le=7200)] = 180.0
    """Longest wait for the power to reach its setpoint."""
    by_hand: Flag = False
    """It has no driver: it is on throughout, at the `setup.power_w` that you state."""

    @model_validator(mode="before")
    @classmethod
    def _needs_no_maximum_by_hand(cls, table: Any) -> Any:
        is_by_hand = isinstance(table, dict) and table.get("by_hand") is True
        return {"max_power_w": 1e3, **table} if is_by_hand else table


def is_by_hand(spec: object) -> bool:
    return isinstance(spec, LaserSpec) and spec.by_hand


class LaserSetup(Settings):
    power_w: NonNegative = 1e-3
    """Power at the laser's aperture during a run."""


class Laser(Device, Protocol):
    spec: LaserSpec

    @setting
    def set_power(self, power_w: float) -> float:
        """Set the power at the aperture, without starting emission."""

    @setting
    def set_emission(self, on: bool) -> bool:
        """Start or stop the light. Raises `DeviceError` on an open interlock or a fault."""

    @reading
    def read_power(self) -> float:
        """Watts at the aperture by the laser's own monitor; 0 when dark."""


def _check(key: str, spec: LaserSpec, setup: LaserSetup) -> None:
    if spec.by_hand and not ("power_w" in setup.model_fields_set and setup.power_w):
        raise InputError(f"{key}.setup.power_w: state the power that the laser has been set to by hand")
    check_range(f"{key}.setup", "power_w", setup.power_w, 0, spec.max_power_w)


def _conforms(laser: Laser) -> None:
    expect(laser.set_emission(False) is False, "set_emission(False) returns False")
    power_w = laser.spec.max_power_w / 10
    expect(math.isclose(laser.set_power(power_w), power_w, rel_tol=0.05), "the power is applied")
    expect(abs(laser.read_power()) < power_w / 20, "setting a power starts no emission")
    for wrong_w in (-power_w, laser.spec.max_power_w * 1.01, math.nan):
        refuses(laser, f"a power of {wrong_w} W", laser.set_power, wrong_w)


def check_emission(laser: Laser, power_w: float) -> None:
    laser.set_power(power_w)
    expect(laser.set_emission(True) is True, "set_emission(True) returns True")
    expect(0 < laser.read_power() < 1.2 * power_w, "the monitor sees the light, in watts")
    laser.set_emission(False)
    expect(abs(laser.read_power()) < power_w / 20, "the light stops")


LASER = Kind(
    "laser",
    LaserSpec,
    Laser,
    "hil_sim.emulation.emulators.instruments:LaserEmulator",
    _conforms,
    truth="hil_sim.emulation.truth:LaserTruth",
    setup=LaserSetup,
    check=_check,
    make_safe=lambda laser: laser.set_emission(False),
    closes_safe=True,
    safety_rank=0,
    models={"cobolt-04-01": LaserSpec(max_power_w=0.1)},
    wire_driver={"name": "cobolt", "resource": "any"},
)
