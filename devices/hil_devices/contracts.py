"""What the harness may ask of each kind of device. Drivers and emulators both keep these contracts.

Pixels cross a contract as the integers that cross the wire. A setter returns what the device applied.
A request out of range raises `OutOfRangeError`; nothing is clamped. Every wait has a deadline.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from hil_devices.specs import CameraSpec, DmdSpec, LaserSpec, MeterSpec, ShutterSpec, SlmSpec

Codes = NDArray[np.unsignedinteger]
Planes = NDArray[np.bool_]


class Region(NamedTuple):
    """A rectangle of pixels, from its top left corner."""

    top: int
    left: int
    height: int
    width: int

    @classmethod
    def centred(cls, shape: tuple[int, int], within: tuple[int, int]) -> "Region":
        return cls((within[0] - shape[0]) // 2, (within[1] - shape[1]) // 2, *shape)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)


@dataclass(frozen=True)
class Frames:
    """Consecutive camera frames. The arrays belong to the caller."""

    pixels: NDArray[np.uint16]
    """[frame, row, column], right-aligned: saturation is 2**bits - 1."""
    counters: NDArray[np.int64]
    """Each frame's number since `arm`, from 0. A gap is a dropped frame."""
    times_s: NDArray[np.float64]
    """When each exposure began, on the bench's clock."""
    bits: int

    def __len__(self) -> int:
        return len(self.pixels)

    @classmethod
    def join(cls, parts: Iterable["Frames"]) -> "Frames":
        first, *others = listed = list(parts)
        if not others:
            return first
        pixels, counters, times_s = (
            np.concatenate([getattr(part, name) for part in listed])
            for name in ("pixels", "counters", "times_s")
        )
        return cls(pixels, counters, times_s, first.bits)


class Device(Protocol):
    name: str
    """The device's role in the bench file, for messages."""

    def identify(self) -> str:
        """Ask the device what it is: model, serial number, firmware."""

    def close(self) -> None:
        """Release the device, dark if it gives or passes light. Safe to call twice."""


class PhaseModulator(Device, Protocol):
    spec: SlmSpec

    def show(self, codes: Codes, region: Region) -> None:
        """Send `codes` [row, column] to `region`, and code 0 to the rest of the panel.

        Returns once sent. The crystal follows later: waiting for it is the caller's job.
        """


class Dmd(Device, Protocol):
    spec: DmdSpec

    def show(self, planes: Planes, durations_s: Sequence[float], region: Region) -> tuple[float, ...]:
        """Loop `planes` [plane, row, column] in `region`, with all other mirrors off.

        Returns the durations applied. Only an exposure of whole periods sees the right greys.
        """


@runtime_checkable
class Sequencer(Protocol):
    """A DMD that can pace a camera through a trigger cable."""

    def play(self, patterns: Planes, durations_s: Sequence[float], region: Region, rest_s: float) -> None:
        """Show each of `patterns` [pattern, plane, row, column] once, and return after the last.

        A trigger pulse marks the start of each pattern, and `rest_s` of darkness follows it.
        """


class Camera(Device, Protocol):
    spec: CameraSpec

    def set_exposure(self, exposure_s: float) -> float: ...

    def set_window(self, region: Region, binning: int = 1) -> Region:
        """Read only `region`, given in binned pixels. Binning sums `binning`² pixels. Disarms."""

    def arm(self, external: bool = False) -> None:
        """Discard waiting frames, restart the counter, and accept triggers: by cable if `external`."""

    def trigger(self) -> None:
        """Start one exposure. May return before it ends."""

    def wait(self, timeout_s: float) -> None:
        """Return when the last exposure is over: the light may change, and the next trigger may come."""

    def read(self, count: int, timeout_s: float) -> Frames:
        """Take the `count` oldest waiting frames, or raise `DeviceTimeoutError`."""


class Laser(Device, Protocol):
    spec: LaserSpec

    def set_power(self, power_w: float) -> float:
        """Set the power at the aperture, without starting emission."""

    def set_emission(self, on: bool) -> bool:
        """Start or stop the light. Raises `DeviceError` on an open interlock or a fault."""

    def read_power(self) -> float:
        """Watts at the aperture by the laser's own monitor; 0 when dark."""


class PowerMeter(Device, Protocol):
    spec: MeterSpec

    def set_wavelength(self, wavelength_m: float) -> float: ...

    def set_range(self, max_power_w: float | None) -> float | None:
        """Choose the lowest range that holds `max_power_w`, or automatic ranging with None."""

    def set_averaging(self, samples: int) -> int: ...

    def zero(self) -> None:
        """Take the present reading as dark."""

    def read_power(self) -> float:
        """Watts on the sensor. Over-range raises `DeviceError`."""


class Shutter(Device, Protocol):
    spec: ShutterSpec

    def set_open(self, is_open: bool) -> bool:
        """Move the blade, and return once it has arrived."""
