"""The integer stages: phase to SLM code, and grey level to DMD planes."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil_devices.contracts import Codes, Planes
from hil_devices.errors import InputError

TAU = 2 * np.pi
PHASE_STEPS = 2**16
CODE_COUNTS = (2**8, 2**10, 2**12, 2**16)

Schedule = Literal["binary", "equal"]


class GammaTable:
    """The phase that each code gives, rising or falling, and the nearest code for any phase.

    One rounding rule: a phase is rounded to a 65,536th of a turn, and takes the code whose phase is nearest
    around the circle. Codes beyond the first full turn go unused: they would only widen the steps at a wrap.
    """

    def __init__(self, phase_rad: ArrayLike) -> None:
        self.phase_rad = np.array(phase_rad, dtype=np.float64)
        if self.phase_rad.shape not in [(n,) for n in CODE_COUNTS] or not np.isfinite(self.phase_rad).all():
            raise InputError(
                "a gamma table needs 256, 1024, 4096 or 65536 finite phases, "
                f"not an array of shape {self.phase_rad.shape}"
            )
        travel = np.abs(self.phase_rad - self.phase_rad[0])
        usable = np.flatnonzero(np.maximum.accumulate(travel) < TAU)
        turns, first = np.unique(self.phase_rad[usable] / TAU % 1, return_index=True)
        ring = np.concatenate([turns[-1:] - 1, turns, turns[:1] + 1])
        nearest = np.searchsorted((ring[:-1] + ring[1:]) / 2, np.arange(PHASE_STEPS) / PHASE_STEPS, "right")
        dtype = np.uint8 if len(self.phase_rad) == 256 else np.uint16
        self._code_of_step: Codes = usable[first][(nearest - 1) % len(turns)].astype(dtype)

    @classmethod
    def linear(cls, bits: int = 8) -> "GammaTable":
        """The datasheet's promise: the codes divide one turn evenly."""
        return cls(np.arange(2**bits) * TAU / 2**bits)

    def encode(self, phase_rad: ArrayLike) -> Codes:
        steps = np.rint(np.multiply(phase_rad, PHASE_STEPS / TAU, dtype=np.float64))
        if not np.isfinite(steps.sum()):
            raise InputError("a phase pattern holds NaN or infinity")
        return self._code_of_step.take(steps.astype(np.int64) & (PHASE_STEPS - 1))

    def decode(self, codes: Codes) -> NDArray[np.float64]:
        return self.phase_rad[codes]


def plane_weights(levels: int, schedule: Schedule = "binary") -> NDArray[np.int64]:
    """The time of each plane, in units of the shortest. They sum to `levels` - 1."""
    if levels < 2 or (schedule == "binary" and levels & (levels - 1)):
        raise InputError(f"{levels} grey levels cannot be shown by {schedule} planes: use 2, 4, 8, 16...")
    if schedule == "equal":
        return np.ones(levels - 1, dtype=np.int64)
    return 2 ** np.arange(levels.bit_length() - 1)


def grey_to_planes(grey: NDArray[np.integer], levels: int, schedule: Schedule = "binary") -> Planes:
    """Split greys [..., row, column] into planes [..., plane, row, column] timed by `plane_weights`."""
    weights = plane_weights(levels, schedule)
    if grey.dtype.kind not in "ui" or grey.min() < 0 or grey.max() >= levels:
        raise InputError(f"grey levels must be integers from 0 to {levels - 1}")
    stacked = grey[..., None, :, :]
    if schedule == "equal":
        return stacked > np.arange(levels - 1, dtype=grey.dtype)[:, None, None]
    return stacked & weights.astype(grey.dtype)[:, None, None] > 0


def quantise_grey(images: NDArray[np.uint8], levels: int) -> NDArray[np.uint8]:
    """The nearest of `levels` evenly spaced greys to each 8-bit pixel."""
    return ((images.astype(np.uint32) * (levels - 1) + 127) // 255).astype(np.uint8)
