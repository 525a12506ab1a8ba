"""A photodiode on a National Instruments analogue input. An exposure is one finite acquisition."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import nidaqmx
import numpy as np
from nidaqmx.constants import AcquisitionType, TerminalConfiguration
from nidaqmx.error_codes import DAQmxErrors

from hil_devices.checks import check_range
from hil_devices.clock import Clock
from hil_devices.contracts import Frames
from hil_devices.drivers.options import DaqOptions
from hil_devices.drivers.support import closed_on_failure, vendor_errors
from hil_devices.errors import DeviceError, DeviceTimeoutError, InputError
from hil_devices.kinds.photodiode import PhotodiodeSpec

_LATE = (DAQmxErrors.SAMPLES_NOT_YET_AVAILABLE, DAQmxErrors.WAIT_UNTIL_DONE_DOES_NOT_INDICATE_DONE)
_BUFFERED_EXPOSURES = 256  # the most that are triggered by cable before a read


class DaqPhotodiode:
    def __init__(self, name: str, spec: PhotodiodeSpec, options: DaqOptions, clock: Clock) -> None:
        self.name, self.spec, self._options, self._clock = name, spec, options, clock
        self._task: Any = None
        self._samples, self._rate_hz = 2, spec.sample_rate_hz
        self._external: bool | None = None
        """How it is armed; None if it is not."""
        self._started_s: float | None = None
        self._waiting: list[tuple[float, float]] = []
        """The time and the mean voltage of each exposure that has not been read."""
        self._delivered = 0
        with closed_on_failure(self), self._errors():
            self._task = self._connect()
            self._task.ai_channels.add_ai_voltage_chan(
                options.channel,
                terminal_config=TerminalConfiguration[options.terminals.upper()],
                min_val=-spec.range_v,
                max_val=spec.range_v,
            )
            self._set_samples(self._samples)

    def _connect(self) -> Any:
        return nidaqmx.Task()

    def identify(self) -> str:
        with self._errors():
            return f"{self._task.devices[0].product_type}, input {self._options.channel}"

    def set_exposure(self, exposure_s: float) -> float:
        check_range(self.name, "exposure_s", exposure_s, *self.spec.exposure_range_s)
        with self._errors():
            self._set_samples(max(2, round(exposure_s * self._rate_hz)))
        if self._external:  # the task had to stop
            self.arm(external=True)
        return self._samples / self._rate_hz

    def _set_samples(self, samples: int) -> None:
        self._task.stop()
        self._task.timing.cfg_samp_clk_timing(
            self.spec.sample_rate_hz, sample_mode=AcquisitionType.FINITE, samps_per_chan=samples
        )
        # The board divides its own clock, so it may run at a slightly different rate.
        self._samples, self._rate_hz = samples, self._task.timing.samp_clk_rate

    def arm(self, external: bool = False) -> None:
        if external and self._options.trigger is None:
            raise InputError(
                f"{self.name}: triggers by cable need the driver's `trigger`, such as /Dev1/PFI0"
            )
        with self._errors():
            self._task.stop()
            start = self._task.triggers.start_trigger
            if external:
                start.cfg_dig_edge_start_trig(self._options.trigger)
                start.retriggerable = True
                self._task.in_stream.input_buf_size = self._samples * _BUFFERED_EXPOSURES
                self._task.start()
            elif self._external:  # simple boards have none of these settings, so they are left alone
                start.retriggerable = False
                start.disable_start_trig()
                del self._task.in_stream.input_buf_size
        self._external, self._started_s, self._waiting, self._delivered = external, None, [], 0

    def trigger(self) -> None:
        if self._external is not False:
            raise DeviceError(f"{self.name}: triggered without being armed for software triggers")
        self.wait(self._options.timeout_s + self._samples / self._rate_hz)
        self._started_s = self._clock.now()
        with self._errors():
            self._task.start()

    def wait(self, timeout_s: float) -> None:
        if self._started_s is not None:
            with self._errors():
                self._waiting.append((self._started_s, self._means_v(1, timeout_s)[0]))
                self._task.stop()
            self._started_s = None

    def read(self, count: int, timeout_s: float) -> Frames:
        check_range(self.name, "count", count, 1, np.inf)
        if self._external:
            with self._errors():
                # The board keeps no time of its own, so each frame gets the time of its arrival.
                self._waiting += [(self._clock.now(), volts) for volts in self._means_v(count, timeout_s)]
        self.wait(timeout_s)
        if len(self._waiting) < count:
            raise DeviceTimeoutError(
                f"{self.name}: only {len(self._waiting)} of {count} frames were triggered"
            )
        times_s, volts = np.array(self._waiting[:count]).T
        del self._waiting[:count]
        self._delivered += count
        half = 2 ** (self.spec.bits - 1)
        counts = np.rint(half + half * volts / self.spec.range_v).clip(0, 2 * half - 1).astype(np.uint16)
        return Frames(counts, np.arange(self._delivered - count, self._delivered), times_s, self.spec.bits)

    def _means_v(self, count: int, timeout_s: float) -> np.ndarray:
        samples = np.reshape(self._task.read(count * self._samples, timeout_s), (count, -1))
        # A mean would hide samples that clipped, so such an exposure reads as saturated.
        return np.where(samples.max(axis=1) >= self.spec.range_v, self.spec.range_v, samples.mean(axis=1))

    def close(self) -> None:
        task, self._task = self._task, None
        if task is not None:
            with self._errors():
                task.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        with vendor_errors(self.name):
            try:
                yield
            except nidaqmx.DaqError as error:
                if error.error_type in _LATE:
                    raise DeviceTimeoutError(
                        f"{self.name}: no reply in time; check its trigger cable"
                    ) from None
                raise
