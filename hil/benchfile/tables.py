"""The bench file's own tables, and what a loaded file holds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from hil.results.limit import Limit
from hil_devices.drivers.options import DriverOptions
from hil_devices.errors import InputError
from hil_devices.kinds.kind import kind_of
from hil_devices.kinds.laser import HOW_TO_DECLARE
from hil_devices.settings import (
    Count,
    File,
    Flag,
    Number,
    Positive,
    Power,
    Settings,
    Side,
    Whole,
)
from hil_sim.emulation.faults import Fault
from hil_sim.layout.parts import Part
from hil_sim.layout.routes import Layout

PartT = TypeVar("PartT", bound=Part)


class Safety(Settings):
    max_power_w: Power = 1e-3
    """Most power allowed at the sample, after any attenuator."""
    sample: str | None = None
    """The part or device that this protects. By default, every panel, medium and screen."""
    check_power_w: Power | None = None
    """The laser's power while a meter checks the attenuators. By default, `max_power_w`."""


class Acquisition(Settings):
    chunk: Annotated[Count, Field(le=256)] = 64
    """Frames triggered before each read. It changes speed and memory, never a frame."""
    timeout_s: Annotated[Number, Field(ge=1e-3, le=3600)] = 2.0
    """Longest wait for a frame beyond its exposure."""
    retries: Annotated[Whole, Field(le=1000)] = 2
    """Times that a block of frames is taken again after a transient fault."""
    guards: Flag = True
    """Check frames for the faults that give plausible wrong numbers."""
    max_change: Annotated[Number, Field(ge=1e-6, le=1e9)] = 0.2
    """Relative change of the sentinel frame, between two checks, at which a run fails."""


class CalibrationSettings(Settings):
    file: File | None = None
    """A `calibration.json` from `hil calibrate`, used for as long as the bench still matches it."""
    gamma_samples: Annotated[Count, Field(ge=16, le=1024)] = 256
    """Codes at which the gamma table is measured. With the SLM's `setup.gamma_table`, none are."""
    input_px: Side | None = None
    """Side of one input to a fibre, in panel pixels. By default, the finest detail that the fibre accepts."""


class Document(Settings):
    """The top level of a bench file."""

    format: Literal[1]
    """Version of this format."""
    name: str | None = None
    """Shown in reports. By default, the file's name."""
    wavelength_m: Annotated[Positive, Field(ge=1e-7, le=2e-5)]
    """The laser's wavelength."""
    devices: dict[str, dict[str, Any]] = {}
    """One table for each device, under a name of your choice."""
    optics: dict[str, Any] = {}
    """`path`, the order in which light meets the devices and parts, and one table for each part."""
    safety: Safety = Safety()
    acquisition: Acquisition = Acquisition()
    calibration: CalibrationSettings = CalibrationSettings()
    scenarios: dict[str, dict[str, Any]] = {}
    """Options, by scenario."""
    limits: dict[str, dict[str, Limit]] = {}
    """`{ min = ..., max = ... }` for a metric, by scenario."""
    faults: tuple[Fault, ...] = ()
    """Faults to inject into the emulators."""


@dataclass(frozen=True)
class DeviceEntry:
    kind: str
    spec: Any
    """An instance of its kind's spec."""
    setup: Any
    """An instance of its kind's `setup` table."""
    driver: DriverOptions | None
    truth: Settings


@dataclass(frozen=True)
class BenchFile:
    name: str
    table: Mapping[str, Any]
    """The TOML with its overrides applied."""
    folder: Path
    """What its relative paths start from."""
    wavelength_m: float
    devices: Mapping[str, DeviceEntry]
    parts: Mapping[str, Part]
    path: tuple[str, ...]
    safety: Safety
    acquisition: Acquisition
    calibration: CalibrationSettings
    scenarios: Mapping[str, Mapping[str, Any]]
    limits: Mapping[str, Mapping[str, Limit]]
    faults: tuple[Fault, ...]
    is_preset: bool = False

    @property
    def layout(self) -> Layout:
        specs = {name: entry.spec for name, entry in self.devices.items()}
        return Layout(self.wavelength_m, specs, self.parts, self.path)

    @property
    def true_layout(self) -> Layout:
        """The layout with the figures that `emulator` tables repeat. For a `nominal` file it is `layout`."""
        return self.layout.as_built({name: entry.truth for name, entry in self.devices.items()})

    def names(self, kind: str) -> list[str]:
        """The devices of one kind, in the order in which light meets them."""
        return [name for name in self._device_order if self.devices[name].kind == kind]

    @cached_property
    def detectors(self) -> list[str]:
        """The cameras, and then every other device that gives frames."""
        found = [name for name in self._device_order if kind_of(self.devices[name].spec).is_detector]
        return sorted(found, key=lambda name: self.devices[name].kind != "camera")

    def detector(self, name: str | None = None) -> str:
        """`name` if it is a detector; by default, the first."""
        if name in self.detectors or (name is None and self.detectors):
            return name or self.detectors[0]
        return self.name_of("camera", name)

    def name_of(self, kind: str, name: str | None = None) -> str:
        """`name` if it is a device of that kind; by default, the first such device."""
        names = self.names(kind)
        if not names and kind == "laser":
            raise InputError(f"the bench {self.name!r} has no laser. {HOW_TO_DECLARE}")
        if not names or (name is not None and name not in names):
            raise InputError(f"the bench {self.name!r} has no {kind}" + (f" named {name!r}" if name else ""))
        return name or names[0]

    @cached_property
    def _device_order(self) -> list[str]:
        met = [name for route in self.layout.routes() for name, _ in route if name in self.devices]
        return list(dict.fromkeys([*met, *self.devices]))

    def parts_of(self, part_type: type[PartT]) -> dict[str, PartT]:
        return {name: part for name, part in self.parts.items() if isinstance(part, part_type)}

    def nominal(self) -> "BenchFile":
        """The file as a scenario may see it: without any emulator's truth."""
        devices = {name: replace(entry, truth=type(entry.truth)()) for name, entry in self.devices.items()}
        parts = {
            name: part.model_copy(update={"emulator": type(part).model_fields["emulator"].default})
            for name, part in self.parts.items()
        }
        return replace(self, table={}, devices=devices, parts=parts, faults=())
