"""Checks that frames arrived as they were taken: all of them, in order, and with their bits in place."""

import numpy as np

from hil_devices.contracts import Frames
from hil_devices.errors import BenchError

_NOISY_PIXELS = 64  # that must lie clear of both ends, for two equal frames to be beyond chance


class TransientError(BenchError):
    """Frames that cannot be trusted, but may come right if they are taken again."""


class TransportCheck:
    def __init__(self) -> None:
        self._newest: dict[str, np.ndarray] = {}
        self.noisy: set[str] = set()
        """The cameras known to have noise, whose frames therefore never repeat."""

    def check(self, frames: Frames, camera: str) -> None:
        pixels, counters, bits = frames.pixels, frames.counters, frames.bits
        if len(gaps := np.flatnonzero(counters != np.arange(len(counters)))):
            raise TransientError(
                f"{camera}: a dropped frame: number {counters[gaps[0]]} came in place of {gaps[0]}; "
                "check its cable and the port's bandwidth"
            )
        if (top := int(pixels.max())) >= 2**bits:
            raise BenchError(
                f"{camera}: a pixel reads {top}, more than {bits} bits can hold, so its pixels are "
                "left-aligned or packed; choose a right-aligned pixel format"
            )
        if camera in self.noisy:
            for previous, frame in zip([self._newest.get(camera), *pixels], pixels, strict=False):
                if previous is not None and _repeats(previous, frame, bits):
                    raise TransientError(
                        f"{camera}: a stale frame, identical to the one before it, noise and all; "
                        "its driver is reusing a buffer or holding a frame in its queue"
                    )
        self._newest[camera] = pixels[-1].copy()


def _repeats(previous: np.ndarray, frame: np.ndarray, bits: int) -> bool:
    middle = len(frame) // 2
    if previous.shape != frame.shape or not np.array_equal(previous[middle], frame[middle]):
        return False
    # Clipped pixels have no noise to tell two frames apart.
    return (
        np.array_equal(previous, frame) and int(((frame > 0) & (frame < 2**bits - 1)).sum()) > _NOISY_PIXELS
    )
