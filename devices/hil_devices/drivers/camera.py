"""What all camera drivers share. A vendor's driver supplies only the steps in which cameras differ."""

import threading
from abc import ABC, abstractmethod
from collections import deque
from concurrent.futures import Future

import numpy as np
from numpy.typing import NDArray

from hil_devices.checks import check_range
from hil_devices.clock import Clock
from hil_devices.contracts import Frames, Region
from hil_devices.drivers.options import DriverOptions
from hil_devices.drivers.support import OPENING_TIMEOUT_S, Worker, check_applied, closed_on_failure
from hil_devices.errors import DeviceError, DeviceTimeoutError
from hil_devices.kinds.camera import CameraSpec, check_window

POLL_S = 0.005
EXPOSURE_ROUNDING = 0.02  # the share of an exposure by which any camera may round it


class CameraDriver(ABC):
    """Exposures run on a worker thread, so the caller can prepare the next pattern meanwhile.

    The abstract steps all run on that thread. What the hardware cannot crop or bin is done here.
    """

    def __init__(
        self, name: str, spec: CameraSpec, options: DriverOptions, clock: Clock, padding_bits: int = 0
    ) -> None:
        self.name, self.spec, self._clock, self._padding_bits = name, spec, clock, padding_bits
        self._timeout_s = options.timeout_s
        self._exposure_s = 0.0
        self._worker = Worker(name, options.timeout_s)
        self._frames: deque[tuple[int, float, NDArray]] = deque()
        self._arrival = threading.Condition()
        self._job: Future | None = None
        self._counter = 0
        self._armed = self._external = False
        with closed_on_failure(self):
            self._worker.call(self._open, OPENING_TIMEOUT_S)
            self.set_window(Region(0, 0, *spec.shape))

    def identify(self) -> str:
        self._stop_collecting()
        return self._worker.call(self._identify, self._exposure_s)

    def set_exposure(self, exposure_s: float) -> float:
        check_range(self.name, "exposure_s", exposure_s, *self.spec.exposure_range_s)
        collecting = self._external
        self._stop_collecting()
        applied_s = self._worker.call(lambda: self._set_exposure(exposure_s), self._exposure_s)
        check_applied(self.name, "exposure_s", exposure_s, applied_s, self._exposure_step_s(exposure_s))
        self._exposure_s = applied_s
        if collecting:
            self._start_collecting()
        return applied_s

    def set_window(self, region: Region, binning: int = 1) -> Region:
        check_window(self.name, self.spec, region, binning)
        self._disarm()
        self._summing = binning // self._worker.call(lambda: self._set_binning(binning))
        wanted = Region(*(edge * self._summing for edge in region))
        self._readout = self._worker.call(lambda: self._set_readout(wanted))
        self._crop = wanted._replace(
            top=wanted.top - self._readout.top, left=wanted.left - self._readout.left
        )
        if not covers(self._readout, wanted):
            raise DeviceError(f"{self.name} ignored the window {wanted}: it reads {self._readout}")
        return region

    def arm(self, external: bool = False) -> None:
        self._disarm()
        self._worker.call(lambda: self._start(external))
        self._armed = True
        if external:
            self._start_collecting()

    def trigger(self) -> None:
        if not self._armed or self._external:
            raise DeviceError(f"{self.name} is not armed for software triggers")
        self.wait(self._timeout_s + self._exposure_s)
        self._job = self._worker.submit(self._expose)

    def wait(self, timeout_s: float) -> None:
        if self._job is not None and (self._job.done() or not self._external):
            try:
                self._worker.result(self._job, timeout_s)
            finally:
                if self._job.done():
                    self._job = None

    def read(self, count: int, timeout_s: float) -> Frames:
        check_range(self.name, "count", count, 1, np.inf)
        if self._external:
            with self._arrival:
                self._arrival.wait_for(lambda: len(self._frames) >= count, timeout_s)
        if len(self._frames) < count:
            self.wait(timeout_s)
        if len(self._frames) < count:
            raise DeviceTimeoutError(f"{self.name}: only {len(self._frames)} of {count} frames arrived")
        counters, times_s, pixels = zip(*(self._frames.popleft() for _ in range(count)), strict=True)
        return Frames(np.stack(pixels), np.array(counters, np.int64), np.array(times_s), self.spec.bits)

    def close(self) -> None:
        self._armed = self._external = False
        self._worker.stop(self._close)

    def _disarm(self) -> None:
        self._armed = self._external = False
        self._worker.call(self._stop, self._exposure_s)
        self._frames.clear()
        self._job, self._counter = None, 0

    def _start_collecting(self) -> None:
        self._external = True
        self._job = self._worker.submit(self._collect)

    def _stop_collecting(self) -> None:
        if self._external:
            self._external = False
            self.wait(self._timeout_s)

    def _expose(self) -> None:
        began_s = self._clock.now()
        self._keep(self._snap(), began_s)

    def _collect(self) -> None:
        while self._external:
            if self._has_frame(POLL_S):
                # The trigger's time is unknown here, so stamp the latest at which the exposure can have
                # begun.
                self._keep(self._take_frame(), self._clock.now() - self._exposure_s)

    def _keep(self, raw: NDArray | None, began_s: float) -> None:
        """Queue a frame. A lost one still takes a number, so that the gap shows in the counters."""
        if raw is not None:
            pixels = self._develop(raw)
            with self._arrival:
                self._frames.append((self._counter, began_s, pixels))
                self._arrival.notify()
        self._counter += 1

    def _develop(self, raw: NDArray) -> NDArray[np.uint16]:
        """Crop, unpad and bin a frame [row, column] as the camera sent it, and check its depth."""
        if raw.shape != self._readout.shape or raw.dtype.kind != "u":
            raise DeviceError(
                f"{self.name} sent {raw.dtype} pixels of shape {raw.shape}, "
                f"not a monochrome frame of shape {self._readout.shape}"
            )
        pixels = raw[self._crop.slices] >> self._padding_bits  # a copy: vendors recycle their buffers
        saturation = 2**self.spec.bits - 1
        if (brightest := int(pixels.max())) > saturation:
            raise DeviceError(
                f"{self.name} sent the value {brightest}, which does not fit {self.spec.bits} bits: "
                "correct `bits`, or set the driver's `padding_bits`"
            )
        if (side := self._summing) > 1:
            blocks = pixels.reshape(len(pixels) // side, side, -1, side)
            pixels = np.minimum(blocks.sum(axis=(1, 3), dtype=np.uint32), saturation)
        return pixels.astype(np.uint16, copy=False)

    def _exposure_step_s(self, exposure_s: float) -> float:
        """How far the camera may round an exposure. A sensor times it in whole row periods."""
        return max(EXPOSURE_ROUNDING * exposure_s, 2 * self.spec.line_time_s, 1e-6)

    @abstractmethod
    def _open(self) -> None:
        """Connect, check the sensor against the spec, and set everything that the last user may have left."""

    @abstractmethod
    def _identify(self) -> str: ...

    @abstractmethod
    def _set_exposure(self, exposure_s: float) -> float:
        """Return the exposure as read back."""

    def _set_binning(self, binning: int) -> int:
        """Return `binning` if the camera now sums that many pixels itself, or else 1."""
        return 1

    def _set_readout(self, wanted: Region) -> Region:
        """Read out `wanted` or more, in the camera's binned pixels, and return the region as read back."""
        return Region(0, 0, *self.spec.shape)

    def _start(self, external: bool) -> None:
        if external:
            raise DeviceError(f"{self.name} has no trigger input that its driver can use")

    def _stop(self) -> None:  # noqa: B027
        """Undo `_start`, if it has run."""

    @abstractmethod
    def _snap(self) -> NDArray | None:
        """A frame whose exposure begins after this call does, or None if it was lost in transfer."""

    def _has_frame(self, timeout_s: float) -> bool:
        """Wait for a frame that the cable triggered. Needed only if `_start` accepts `external`."""
        raise NotImplementedError

    def _take_frame(self) -> NDArray | None:
        raise NotImplementedError

    @abstractmethod
    def _close(self) -> None:
        """Release whatever `_open` got as far as taking."""


def covers(outer: Region, inner: Region) -> bool:
    return all(
        a.start <= b.start and b.stop <= a.stop for a, b in zip(outer.slices, inner.slices, strict=True)
    )
