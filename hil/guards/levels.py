"""Saturated and dark frames."""

from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from devices.contracts import Frames
from devices.errors import BenchError

if TYPE_CHECKING:
    from hil.bench import Bench

DARK_LEVEL = 0.004
"""Share of the full scale below which a frame's brightest patch is taken as no light."""


def check_levels(bench: "Bench", camera: str, frames: Frames, dark: NDArray, saturated: float) -> None:
    top = 2**frames.bits - 1
    if frames.pixels.max() >= top:
        clipped = np.count_nonzero((frames.pixels >= top) & (dark < top / 4), axis=(1, 2))
        if max(clipped.sum() / max(len(clipped), 10), clipped.max() / 10) > saturated * dark.size:
            raise saturation_error(bench, camera, f"{clipped.max()} pixels of a frame read {top}")
    # One pattern may send no light; all of them, with a sentinel that sees none either, is a fault.
    if not any(_is_lit(frame, dark, DARK_LEVEL * top) for frame in frames.pixels[::-1]):
        if not bench.sentinel.watching:
            raise darkness_error(bench, camera)
        bench.sentinel.check()


def _is_lit(frame: NDArray, dark: NDArray, level: float) -> bool:
    middle = slice(max(0, len(frame) // 2 - 4), len(frame) // 2 + 4)  # usually enough, and far quicker
    return brightest(frame[middle] - dark[middle]) > level or brightest(frame - dark) > level


def brightest(image: NDArray) -> float:
    """The peak of an image, blind to single hot pixels."""
    return float(cv2.medianBlur(image.astype(np.float32), 3).max())


def saturation_error(bench: "Bench", camera: str, evidence: str) -> BenchError:
    cause = laser_fault(bench) or "Lower the laser's power or add an attenuator"
    return BenchError(f"{camera}: saturated frames: {evidence}. {cause}")


def darkness_error(bench: "Bench", camera: str) -> BenchError:
    cause = laser_fault(bench) or "The laser is on: look for a closed shutter, a cap or a misaligned beam"
    return BenchError(f"{camera}: dark frames: no pixel is clear of the dark level. {cause}")


def laser_fault(bench: "Bench") -> str | None:
    """What the laser's own monitor has to say, if its power is not what was set."""
    setpoint_w, power_w = bench.lighting.setpoint_w or 0.0, bench.ask(bench.laser.read_power)
    if power_w <= 0.01 * setpoint_w:
        return f"{bench.laser.name} is off: check its interlock, its key and its setup.power_w"
    if abs(power_w - setpoint_w) > 0.1 * setpoint_w:
        return f"{bench.laser.name} gives {power_w:.3g} W, not {setpoint_w:.3g} W: check its controller"
    return None
