"""What each device shows or is set to. Every command passes through here, whoever gives it."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from hil.bench.patterns import Command, DmdPattern, Pattern, SlmPattern
from hil.benchfile import BenchFile
from hil_devices.clock import Clock
from hil_devices.contracts import Codes, Planes, Region
from hil_devices.errors import DeviceError, InputError
from hil_devices.kinds.kind import kind_of

Bound = Callable[..., Any]


@dataclass(frozen=True)
class Showing:
    pattern: Pattern
    sent_s: float
    period_s: float
    """How long a DMD takes over its planes. 0 for an SLM."""


class BenchState:
    def __init__(
        self, file: BenchFile, devices: Mapping[str, Any], clock: Clock, shutters_open: bool
    ) -> None:
        """`shutters_open` says how the shutters stand before their first command."""
        self.file, self.clock, self._raw = file, clock, devices
        self.devices: dict[str, Any] = {name: Tracked(name, each, self) for name, each in devices.items()}
        self.showing: dict[str, Showing] = {}
        self.changes = Counter[str]()
        """How many commands each device has had that can change a frame."""
        self.caller = threading.get_ident()
        """The thread that gave the latest of them."""
        lasers = [name for name in file.names("laser") if not file.devices[name].spec.by_hand]
        self.left_dark = {*lasers, *([] if shutters_open else file.names("shutter"))}
        """The lasers and shutters that are dark although nobody has asked for darkness."""
        self.marks = {name: kind_of(entry.spec).marks() for name, entry in file.devices.items()}
        self.settings: dict[tuple[str, str], Command] = {}
        """The call that last made each setting, by device and method."""
        self.stepped: set[tuple[str, str]] = set()
        """The settings that steps have changed."""
        self._applied: dict[tuple[str, str], Any] = {}
        self._doubtful: set[tuple[str, str]] = set()
        self._asked_exposures_s: dict[tuple[str, float], float] = {}
        self._shutters_open = shutters_open
        self._switches: dict[str, list[str]] = {}

    def applied(self, device: str, setter: str) -> Any:
        """What a setter last returned. None if it was never called, or the device has failed since."""
        return None if (device, setter) in self._doubtful else self.last_applied(device, setter)

    def last_applied(self, device: str, setter: str) -> Any:
        """The same, but what to go back to after a failure."""
        return self._applied.get((device, setter))

    def patterns(self) -> dict[str, Pattern]:
        return {name: showing.pattern for name, showing in self.showing.items()}

    def passes_light(self, switch: str) -> bool:
        """Whether a laser emits, or a shutter is open. A laser that is switched by hand is taken to."""
        if self.file.devices[switch].kind == "laser":
            return self.file.devices[switch].spec.by_hand or bool(self.applied(switch, "set_emission"))
        return bool(self.applied(switch, "set_open")) if self.changes[switch] else self._shutters_open

    def send(self, panel: str, pattern: Pattern) -> Any:
        """Show a pattern whose pixels nobody else holds."""
        return self._send(panel, self._raw[panel].show, pattern)

    def tune_meter(self, meter: str) -> float:
        """Set a meter to the bench's wavelength. Left at another, it can misread by a factor of two."""
        wavelength_m = self.file.wavelength_m
        if abs((applied_m := self._raw[meter].set_wavelength(wavelength_m)) - wavelength_m) > 1e-9:
            raise DeviceError(
                f"{meter} ignored the wavelength {wavelength_m * 1e9:.0f} nm and keeps "
                f"{applied_m * 1e9:.0f} nm: check that its sensor is plugged in and covers it"
            )
        self._note(meter, "set_wavelength", applied_m)
        return applied_m

    def wrap(self, device: str, name: str, attribute: Any) -> Any:
        """A device's attribute, made to keep this state up to date if it is a command."""
        mark = self.marks[device].get(name)
        if name == "close" or (mark and mark.undoes):
            return partial(self._upset, device, attribute)
        if mark is None:
            return attribute
        match self.file.devices[device].kind, name:
            case "slm", "show":
                return partial(self._show_codes, device, attribute)
            case "dmd", "show":
                return partial(self._show_planes, device, attribute)
            case "camera", "set_window":
                return partial(self._set_window, device, attribute)
            case "meter", "read_power":
                return partial(self._read_meter, device, attribute)
            case _, "set_exposure" if device in self.file.detectors:
                return partial(self._set_exposure, device, attribute)
            case _, "trigger" if device in self.file.detectors:
                return partial(self._detect, device, attribute)
        if mark.role == "setting":
            return partial(self._set, device, name, attribute)
        return partial(self._act, device, attribute) if mark.lasts else attribute

    def _act(self, device: str, method: Bound, /, *arguments: Any, **keywords: Any) -> Any:
        """To put back a setting from before an action could undo it, as `move_to` would undo `move_by`."""
        self.settings = {key: command for key, command in self.settings.items() if key[0] != device}
        self.stepped = {key for key in self.stepped if key[0] != device}
        return self._command(device, method, *arguments, **keywords)

    def _command(self, device: str, method: Bound, /, *arguments: Any, **keywords: Any) -> Any:
        self.changes[device] += 1
        self.caller = threading.get_ident()
        try:
            return method(*arguments, **keywords)
        except BaseException:
            self._doubt(device)
            raise

    def _doubt(self, device: str) -> None:
        self.showing.pop(device, None)
        self._doubtful |= {key for key in self._applied if key[0] == device}

    def _upset(self, device: str, method: Bound, /, *arguments: Any, **keywords: Any) -> Any:
        """A command after which nothing is known of the device."""
        self._doubt(device)
        return self._command(device, method, *arguments, **keywords)

    def _note(self, device: str, setter: str, value: Any) -> None:
        self._applied[device, setter] = value
        self._doubtful.discard((device, setter))

    def _set(self, device: str, setter: str, method: Bound, /, *arguments: Any, **keywords: Any) -> Any:
        applied = self._command(device, method, *arguments, **keywords)
        self._note(device, setter, applied)
        self.settings[device, setter] = Command(device, setter, *arguments, **keywords)
        if setter in ("set_emission", "set_open"):
            self.left_dark.discard(device)
        return applied

    def _set_window(self, camera: str, method: Bound, region: Region, binning: int = 1) -> Region:
        applied = self._command(camera, method, Region(*region), binning)
        self._note(camera, "set_window", (applied, binning))
        return applied

    def _set_exposure(self, camera: str, method: Bound, exposure_s: float) -> float:
        # A camera may round an exposure to just outside its range. To get it back, ask as before.
        shortest_s, longest_s = self._raw[camera].spec.exposure_range_s
        if not shortest_s <= exposure_s <= longest_s:
            exposure_s = self._asked_exposures_s.get((camera, exposure_s), exposure_s)
        applied_s = self._set(camera, "set_exposure", method, exposure_s)
        if not shortest_s <= applied_s <= longest_s:
            self._asked_exposures_s[camera, applied_s] = exposure_s
        return applied_s

    def _show_codes(self, slm: str, method: Bound, codes: Codes, region: Region) -> None:
        self._send(slm, method, SlmPattern(codes, region).fixed(slm))

    def _show_planes(
        self, dmd: str, method: Bound, planes: Planes, durations_s: Sequence[float], region: Region
    ) -> tuple[float, ...]:
        return self._send(dmd, method, DmdPattern(planes, durations_s, region).fixed(dmd))

    def _send(self, panel: str, show: Bound, pattern: Pattern) -> Any:
        if isinstance(pattern, SlmPattern):
            applied_s = self._command(panel, show, pattern.codes, pattern.region)
        else:
            applied_s = self._command(panel, show, pattern.planes, pattern.durations_s, pattern.region)
        period_s = sum(applied_s) if isinstance(pattern, DmdPattern) else 0.0
        self.showing[panel] = Showing(pattern, self.clock.now(), period_s)
        return applied_s

    def _read_meter(self, meter: str, method: Bound) -> float:
        if self.last_applied(meter, "set_wavelength") is None:
            self.tune_meter(meter)
        return self._detect(meter, method)

    def _detect(self, detector: str, method: Bound) -> Any:
        """A pattern is there to be seen, so a reading that could only be noise is refused."""
        self.caller = threading.get_ident()
        if self.left_dark and self.showing:
            dark = [name for name in self._switches_before(detector) if not self.passes_light(name)]
            if dark and self.left_dark.issuperset(dark):
                is_laser = self.file.devices[dark[0]].kind == "laser"
                raise InputError(
                    f"{detector} would see no light: "
                    + (f"the laser is off ({dark[0]})" if is_laser else f"{dark[0]} blocks the laser")
                    + ". Call bench.lighting.on() first, or bench.lighting.darken() for a dark reading"
                )
        return method()

    def _switches_before(self, detector: str) -> list[str]:
        if detector not in self._switches:
            switches = self.file.names("laser") + self.file.names("shutter")
            self._switches[detector] = [n for n, _ in self.file.layout.route(detector) if n in switches]
        return self._switches[detector]


class Tracked:
    """A device as users get it: the device itself, but for telling the state of each command."""

    def __init__(self, name: str, device: Any, state: BenchState) -> None:
        vars(self).update(_name=name, _device=device, _state=state)

    def __getattr__(self, name: str) -> Any:
        if name == "_state":  # a copy asks for attributes before it has any
            raise AttributeError(name)
        return self._state.wrap(self._name, name, getattr(self._device, name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._device, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._device, name)
