"""What every stand-in offers, and which one serves which driver."""

import pkgutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil_devices.clock import Clock
from hil_devices.contracts import Device, Region
from hil_devices.drivers.options import DriverOptions
from hil_devices.drivers.registry import find_driver, open_driver, parse_driver
from hil_devices.errors import InputError
from hil_devices.kinds.kind import kind_of

PATIENCE_S = 30.0
"""A stand-in shares its processor with the harness, so it may answer far later than an instrument would."""

STAND_INS = {
    "display": "screen:connect",
    "basler": "pylon:connect",
    "micromanager": "micromanager:connect",
    "uvc": "uvc:connect",
    "pm100": "instruments:connect_meter",
    "cobolt": "instruments:connect_laser",
    "shutter": "instruments:connect_shutter",
    "manual": "instruments:connect_manual_laser",
    "vialux": "alp:connect",
    "dlpc900": "dlpc900:connect",
    "nidaqmx": "daq:connect",
    "slmsuite": "slmsuite:connect",
}


class Unavailable(InputError):
    """This computer lacks a program or library that a stand-in needs."""


@dataclass(frozen=True)
class StandIn:
    device: Any
    """The emulator behind it."""
    options: DriverOptions
    """The driver's table, with the stand-in's address."""
    instrument: Any
    """The far end of the wire, for a test to inspect or upset."""
    driver_class: Callable[..., Device] = open_driver
    """Where no address can lead to the stand-in: the driver, with its connection replaced."""

    def open(self, clock: Clock) -> Any:
        return self.driver_class(self.device.name, self.device.nominal, self.options, clock)


class Shared:
    """An emulator that several threads call. The emulators of one world share one lock."""

    def __init__(self, device: Device, lock: threading.RLock) -> None:
        self._device, self._lock = device, lock

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._device, name)
        if not callable(attribute):
            return attribute

        def locked(*arguments: Any, **keywords: Any) -> Any:
            with self._lock:
                return attribute(*arguments, **keywords)

        return locked


@contextmanager
def stand_in(device: Any, options: DriverOptions | None = None) -> Iterator[StandIn]:
    """Put `device` behind the stand-in for `options`' driver, or if there is none, for its kind's default."""
    if options is None or options.name not in STAND_INS:
        kind = kind_of(device.spec)
        if kind.wire_driver is None:
            raise Unavailable(f"{device.name}: no stand-in plays a {kind.name} on the wire")
        options = parse_driver(kind.name, kind.wire_driver)
    try:
        pkgutil.resolve_name(find_driver(options.name).classes[kind_of(device.spec).name])
        connect = pkgutil.resolve_name(f"hil_sim.emulation.wire.{STAND_INS[options.name]}")
    except ImportError as error:
        requirement = find_driver(options.name).requirement
        raise Unavailable(
            f'the wire target needs a library: {error}. Run: pip install "{requirement}"'
        ) from error
    with connect(device, options.model_copy(update={"timeout_s": PATIENCE_S})) as connected:
        yield connected


def cropped(panel: NDArray) -> tuple[NDArray, Region]:
    """The smallest region of `panel` [..., row, column] that leaves out only zeros, and a copy of it."""
    used = np.asarray(panel.any(axis=tuple(range(panel.ndim - 2))))
    rows, columns = np.flatnonzero(used.any(axis=1)).tolist(), np.flatnonzero(used.any(axis=0)).tolist()
    region = Region(0, 0, 1, 1)
    if rows:
        region = Region(rows[0], columns[0], rows[-1] - rows[0] + 1, columns[-1] - columns[0] + 1)
    return panel[(..., *region.slices)].copy(), region


def expose(camera: Any) -> NDArray[np.uint16]:
    """One frame from an armed emulator."""
    camera.trigger()
    camera.wait(PATIENCE_S)
    return camera.read(1, PATIENCE_S).pixels[0]
