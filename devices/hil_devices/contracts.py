"""What the contracts of all kinds of device share. Drivers and emulators both keep those contracts.

Pixels cross a contract as the integers that cross the wire. A setter returns what the device applied.
A request out of range raises `OutOfRangeError`; nothing is clamped. Every wait has a deadline.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from hil_devices.marks import passing, reading, setting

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
    """Consecutive frames. The arrays belong to the caller."""

    pixels: NDArray[np.uint16]
    """[frame, row, column] or, from a photodiode, [frame]. Right-aligned: saturation is 2**bits - 1."""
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

    @reading
    def identify(self) -> str:
        """Ask the device what it is: model, serial number, firmware."""

    def close(self) -> None:
        """Release the device, dark if it gives or passes light. Safe to call twice."""


class Detector(Device, Protocol):
    """What gives one frame for each trigger: a camera, or a photodiode, whose frame is one number."""

    @setting
    def set_exposure(self, exposure_s: float) -> float: ...

    @setting
    def arm(self, external: bool = False) -> None:
        """Discard waiting frames, restart the counter, and accept triggers: by cable if `external`."""

    @passing
    def trigger(self) -> None:
        """Start one exposure. May return before it ends."""

    @passing
    def wait(self, timeout_s: float) -> None:
        """Return when the last exposure is over: the light may change, and the next trigger may come."""

    @reading
    def read(self, count: int, timeout_s: float) -> Frames:
        """Take the `count` oldest waiting frames, or raise `DeviceTimeoutError`."""
