"""The bench file's own tables, and what a loaded file holds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from hil.files.curves import CurveKind
from hil.results.limit import Limit
from hil_devices.checks import MAX_BINNING
from hil_devices.contracts import Region
from hil_devices.drivers.options import DriverOptions
from hil_devices.errors import InputError
from hil_devices.settings import (
    Count,
    Delay,
    Exposure,
    File,
    Flag,
    NonNegative,
    Number,
    Positive,
    Power,
    Settings,
    Side,
    Whole,
)
from hil_devices.specs import CameraSpec, Spec
from hil_sim.emulation import truth
from hil_sim.emulation.faults import Fault
from hil_sim.layout.parts import Part
from hil_sim.layout.routes import Layout

PartT = TypeVar("PartT", bound=Part)


class PanelSetup(Settings):
    settle_s: Delay | None = None
    """Wait after each pattern. By default, calibration measures it."""


class SlmSetup(PanelSetup):
    gamma_table: File | None = None
    """A phase curve or grating sweep. By default, calibration measures the table."""
    gamma_kind: CurveKind | None = None
    """What that file holds, if it does not say."""
    gamma_key: str | None = None
    """Which array or column of that file, if it holds several."""
    flatness: File | None = None
    """The vendor's flatness correction, which `bench.phase_pattern` adds."""
    flatness_key: str | None = None
    """Which array of that file, if it holds several."""


class CameraSetup(Settings):
    window: tuple[Whole, Whole, Side, Side] | None = None
    """Top, left, height and width to look within, in binned pixels. By default, the whole sensor."""
    binning: Annotated[Count, Field(le=MAX_BINNING)] = 1
    """Sensor pixels summed along each side of a pixel."""
    exposure_s: Exposure = 5e-3
    """Where the search for an exposure starts."""
    triggered_by: str | None = None
    """The DMD whose trigger output is wired to this camera."""

    def search_window(self, spec: CameraSpec) -> Region:
        return Region(*(self.window or (0, 0, *(side // self.binning for side in spec.shape))))


class LaserSetup(Settings):
    power_w: NonNegative = 1e-3
    """Power at the laser's aperture during a run."""


TRUTHS: dict[str, type[truth.Truth]] = {
    "slm": truth.SlmTruth,
    "dmd": truth.DmdTruth,
    "camera": truth.CameraTruth,
    "laser": truth.LaserTruth,
    "meter": truth.MeterTruth,
    "shutter": truth.ShutterTruth,
}
SETUPS: dict[str, type[Settings]] = {
    "slm": SlmSetup,
    "dmd": PanelSetup,
    "camera": CameraSetup,
    "laser": LaserSetup,
    "meter": Settings,
    "shutter": Settings,
}


class Safety(Settings):
    max_power_w: Power = 1e-3
    """Most power allowed at the sample, after any attenuator."""
    sample: str | None = None
    """The part or device that this protects. By default, every panel, fibre and screen."""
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


class Calibrating(Settings):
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
    calibration: Calibrating = Calibrating()
    scenarios: dict[str, dict[str, Any]] = {}
    """Options, by scenario."""
    limits: dict[str, dict[str, Limit]] = {}
    """`{ min = ..., max = ... }` for a metric, by scenario."""
    faults: tuple[Fault, ...] = ()
    """Faults to inject into the emulators."""


@dataclass(frozen=True)
class DeviceEntry:
    kind: str
    spec: Spec
    setup: Any
    """An instance of `SETUPS[kind]`."""
    driver: DriverOptions | None
    truth: truth.Truth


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
    calibration: Calibrating
    scenarios: Mapping[str, Mapping[str, Any]]
    limits: Mapping[str, Mapping[str, Limit]]
    faults: tuple[Fault, ...]
    is_preset: bool = False

    @property
    def layout(self) -> Layout:
        specs = {name: entry.spec for name, entry in self.devices.items()}
        return Layout(self.wavelength_m, specs, self.parts, self.path)

    def names(self, kind: str) -> list[str]:
        """The devices of one kind, in the order in which light meets them."""
        return [name for name in self._device_order if self.devices[name].kind == kind]

    def name_of(self, kind: str, name: str | None = None) -> str:
        """`name` if it is a device of that kind; by default, the first such device."""
        names = self.names(kind)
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
        devices = {name: replace(entry, truth=TRUTHS[entry.kind]()) for name, entry in self.devices.items()}
        parts = dict(self.parts)
        for name, part in parts.items():
            if field := type(part).model_fields.get("emulator"):
                parts[name] = part.model_copy(update={"emulator": field.default})
        return replace(self, table={}, devices=devices, parts=parts, faults=())
