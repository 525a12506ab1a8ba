"""Every driver by name: those shipped here, and those that other packages register."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any

from hil_devices.clock import Clock
from hil_devices.contracts import Device
from hil_devices.drivers import options as tables
from hil_devices.drivers.options import DriverOptions
from hil_devices.errors import DeviceError, InputError
from hil_devices.kinds.kind import kind_of
from hil_devices.settings import Spec

ENTRY_POINT_GROUP = "optics_hil.drivers"


@dataclass(frozen=True)
class Driver:
    """What an entry point in the group `optics_hil.drivers` names."""

    options: type[DriverOptions]
    classes: Mapping[str, str]
    """For each kind of device, "module:Class". It is called with (name, spec, options, clock)."""
    requirement: str
    """What to give `pip install` when the import fails."""
    advice: str
    """What to try when the device does not answer."""


def _shipped(table: type[DriverOptions], module: str, extra: str, advice: str, **classes: str) -> Driver:
    paths = {kind: f"hil_devices.drivers.{module}:{name}" for kind, name in classes.items()}
    return Driver(table, paths, f"optics-hil[{extra}]" if extra else "opencv-python-headless", advice)


SHIPPED = {
    "display": _shipped(
        tables.DisplayOptions,
        "display",
        "display",
        "Extend the desktop onto the panel, at its native resolution, and give that screen's name.",
        slm="DisplaySlm",
        dmd="DisplayDmd",
    ),
    "basler": _shipped(
        tables.BaslerOptions,
        "basler",
        "basler",
        "Close pylon Viewer, use a USB 3 port, and check `serial` against the camera's label.",
        camera="BaslerCamera",
    ),
    "micromanager": _shipped(
        tables.MicroManagerOptions,
        "micromanager",
        "micromanager",
        "Check that the camera works in Micro-Manager, then close it. Its device API must match pymmcore's.",
        camera="MicroManagerCamera",
    ),
    "uvc": _shipped(
        tables.UvcOptions,
        "uvc",
        "",
        "Close other programs that use the camera, and check `source`: a built-in webcam is usually 0.",
        camera="UvcCamera",
    ),
    "pm100": _shipped(
        tables.VisaOptions,
        "pm100",
        "visa",
        "Close Thorlabs' own program and check `resource`. On Windows, choose VISA in its Driver Switcher.",
        meter="Pm100",
    ),
    "cobolt": _shipped(
        tables.VisaOptions,
        "cobolt",
        "visa",
        "Close Cobolt Monitor, and check `resource`, the power supply, the key and the interlock.",
        laser="Cobolt",
    ),
    "shutter": _shipped(
        tables.ShutterOptions,
        "shutter",
        "visa",
        "Check `resource`, `baud`, `termination` and the commands against the shutter's manual.",
        shutter="VisaShutter",
    ),
    "manual": _shipped(
        tables.ManualLaserOptions,
        "shutter",
        "visa",
        "Check `resource`, `baud`, `termination` and the commands against its shutter's manual.",
        laser="ManualLaser",
    ),
    "vialux": _shipped(
        tables.VialuxOptions,
        "vialux",
        "vialux",
        "Install ViALUX's ALP library, give its `version`, and close other programs that use the DMD.",
        dmd="VialuxDmd",
    ),
    "dlpc900": _shipped(
        tables.Dlpc900Options,
        "dlpc900",
        "dlpc900",
        "Close TI's LightCrafter program. On Linux, add a udev rule for the USB device 0451:c900.",
        dmd="Dlpc900",
    ),
    "nidaqmx": _shipped(
        tables.DaqOptions,
        "daq",
        "nidaqmx",
        "Install NI-DAQmx, close NI MAX's test panel, and check `channel` against the board's name there.",
        photodiode="DaqPhotodiode",
    ),
    "slmsuite": _shipped(
        tables.SlmsuiteOptions,
        "slmsuite",
        "slmsuite",
        "Install the vendor's SDK, and check that slmsuite itself opens the device with these `arguments`.",
        slm="SlmsuiteSlm",
        camera="SlmsuiteCamera",
    ),
}


def check_driver_name(name: object) -> str:
    """This imports nothing."""
    if isinstance(name, str) and (name in SHIPPED or ":" in name):
        return name
    registered = entry_points(group=ENTRY_POINT_GROUP).names
    if not isinstance(name, str) or name not in registered:
        known = ", ".join(sorted({*SHIPPED, *registered}))
        raise InputError(f"a driver's name must be one of {known} or your own module:object, not {name!r}")
    return name


def find_driver(name: object) -> Driver:
    name = check_driver_name(name)
    if name in SHIPPED:
        return SHIPPED[name]
    if ":" not in name:
        return entry_points(group=ENTRY_POINT_GROUP)[name].load()
    if not isinstance(driver := pkgutil.resolve_name(name), Driver):
        raise InputError(f"{name!r} must be a hil.Driver")
    return driver


def parse_driver(kind: str, table: Mapping[str, Any]) -> DriverOptions:
    """Check a `driver = {...}` table. A wrong key or value raises pydantic's `ValidationError`."""
    driver = find_driver(table.get("name"))
    if kind not in driver.classes:
        fitting = ", ".join(name for name, other in SHIPPED.items() if kind in other.classes)
        raise InputError(f"the driver {table['name']!r} does not drive a {kind}: use one of {fitting}")
    return driver.options.model_validate(table)


def open_driver(name: str, spec: Spec, options: DriverOptions, clock: Clock) -> Device:
    driver = find_driver(options.name)
    try:
        driver_class = pkgutil.resolve_name(driver.classes[kind_of(spec).name])
    except ImportError as error:
        raise DeviceError(f'{name}: {error}. Run: pip install "{driver.requirement}"') from error
    try:
        return driver_class(name, spec, options, clock)
    except DeviceError as error:
        raise type(error)(f"{str(error).rstrip('.')}. {driver.advice}") from error
