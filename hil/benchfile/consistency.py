"""What no single table can check: that the names, the path and the sizes make a possible bench."""

import math
from collections import Counter

from hil.benchfile.tables import BenchFile
from hil.benchfile.validation import choose
from hil_devices.checks import check_range
from hil_devices.contracts import Device
from hil_devices.errors import InputError
from hil_devices.kinds.dmd import DmdSpec
from hil_devices.kinds.kind import Kind, kind_of
from hil_devices.kinds.laser import HOW_TO_DECLARE, LaserSpec, is_by_hand
from hil_devices.kinds.slm import SlmSpec
from hil_devices.settings import Settings
from hil_sim.layout.parts import (
    MAX_MODES,
    Beam,
    Fibre,
    Gap,
    Iris,
    Lens,
    Medium,
    Part,
    Reference,
    Screen,
    Splitter,
)
from hil_sim.layout.routes import Stop, bends

MAX_PANEL_PIXELS = 2**25
MIN_FOCAL_LENGTH_M = 1e-5
MIN_V_NUMBER = 1.0
"""Below this, nearly all of the one mode lies outside the core."""


class Unread(Part):
    """Stands for a user's part whose code was not run. What it does to the light is unknown."""

    kind: str


class UnreadDevice(Settings):
    """Stands for a device of a user's kind whose code was not run."""


Kind("unread", UnreadDevice, Device, "", on_path=False)


def check_bench(file: BenchFile) -> None:
    _check_names(file)
    for name, part in file.parts.items():
        _check_part(f"optics.{name}", part, file.wavelength_m)
        if isinstance(part, Medium | Lens | Gap):
            _check_part(f"optics.{name}.emulator", part.as_built(), file.wavelength_m)
    _check_devices(file)
    for route in file.layout.routes():
        for index, (name, item) in enumerate(route):
            if isinstance(item, LaserSpec) and index:
                raise InputError(f"optics.path: the laser {name!r} must come first")
            if not isinstance(item, Part) and kind_of(item).ends_path and index < len(route) - 1:
                raise InputError(f"optics.path: nothing can follow {name!r}; put it on a splitter's branch")
        _check_start(route)


def _check_start(route: list[Stop]) -> None:
    lit = False
    for name, item in route:
        if isinstance(item, Unread) and not lit:
            return  # it may be a screen
        if isinstance(item, Beam) and lit:
            raise InputError(f"optics.path: the beam {name!r} must come before the first panel")
        if not lit and (isinstance(item, Reference | Iris) or (isinstance(item, Part) and bends(item))):
            raise InputError(f"optics.path: the path starts at the first panel, so {name!r} must follow it")
        lit |= isinstance(item, SlmSpec | DmdSpec | Screen | Medium)


def _check_names(file: BenchFile) -> None:
    if both := file.devices.keys() & file.parts.keys():
        raise InputError(f"{both.pop()!r} names both a device and a part")
    known = {**file.devices, **file.parts}
    if file.path[:1] == ("laser",) and "laser" not in known:
        raise InputError(f"optics.path starts at a laser that the file lacks. {HOW_TO_DECLARE}")
    if file.safety.sample:
        choose(known, file.safety.sample, "safety.sample: the name")
    lists = {"optics.path": file.path}
    lists |= {f"optics.{name}.branch": part.branch for name, part in file.parts_of(Splitter).items()}
    for key, names in lists.items():
        for name in names:
            choose(known, name, f"{key}: the name")
    uses = Counter(name for names in lists.values() for name in names)
    shutters = {name: name for name, entry in file.devices.items() if entry.kind == "shutter"}
    for name, part in file.parts_of(Reference).items():
        uses[choose(shutters, part.shutter, f"optics.{name}.shutter: the shutter")] += 1
    for name in known:
        may_be_absent = name in file.devices and not kind_of(file.devices[name].spec).on_path
        if uses[name] != 1 and not (may_be_absent and not uses[name]):
            raise InputError(
                f"optics.path: {name!r} must stand once on the path or a branch, not {uses[name]} times"
            )


def _check_part(key: str, part: Part, wavelength_m: float) -> None:
    if isinstance(part, Medium):
        width = "core_diameter_m" if isinstance(part, Fibre) else "width_m"
        v_number = part.v_number(wavelength_m)
        modes = v_number * v_number / 4  # `**` would raise on overflow
        # A real scatterer has any number of modes, and only its emulator has to count them.
        if part.holds_light and modes > MAX_MODES:
            raise InputError(
                f"{key}.{width}: {part.width_m:g} m at NA {part.na:g} gives about "
                f"{modes:.3g} modes; up to {MAX_MODES:,} are allowed"
            )
        if part.width_m < wavelength_m:
            raise InputError(f"{key}.{width}: must be at least the wavelength")
        if v_number < MIN_V_NUMBER:
            raise InputError(
                f"{key}: {width} and na give a V number of {v_number:.2g} at this "
                f"wavelength_m; it must be at least {MIN_V_NUMBER:g} to hold the light"
            )
    if isinstance(part, Lens) and abs(part.focal_length_m) < MIN_FOCAL_LENGTH_M:
        raise InputError(f"{key}.focal_length_m: must be at least {MIN_FOCAL_LENGTH_M:g} from 0")
    if isinstance(part, Gap) and part.length_m < 0:
        least_m = part.emulator.length_error_m - part.length_m
        raise InputError(f"{key}.length_error_m: must be at least {least_m:g}")


def _check_devices(file: BenchFile) -> None:
    for name, entry in file.devices.items():
        key, spec, setup = f"devices.{name}.setup", entry.spec, entry.setup
        if isinstance(spec, SlmSpec | DmdSpec) and math.prod(spec.shape) > MAX_PANEL_PIXELS:
            raise InputError(
                f"devices.{name}.shape: {math.prod(spec.shape):,} pixels; "
                f"a panel may have up to {MAX_PANEL_PIXELS:,}"
            )
        if is_by_hand(spec) and entry.driver:
            raise InputError(f"devices.{name}.driver: a laser that is switched by hand has none: remove it")
        kind_of(spec).check(f"devices.{name}", spec, setup)
        if kind_of(spec).is_detector:
            check_range(key, "exposure_s", setup.exposure_s, *spec.exposure_range_s)
            if setup.triggered_by is not None:
                choose(dict.fromkeys(file.names("dmd")), setup.triggered_by, f"{key}.triggered_by: the DMD")
