"""A multifunction board, as the `nidaqmx` library presents one task on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from nidaqmx import DaqError
from nidaqmx.constants import AcquisitionType
from nidaqmx.error_codes import DAQmxErrors

from hil_devices.drivers.daq import DaqPhotodiode
from hil_devices.drivers.options import DaqOptions
from hil_devices.errors import DeviceTimeoutError
from hil_sim.emulation.wire.stand_in import StandIn

TIMEBASE_HZ = 100e6


class InStream:
    """As in the library, deleting the buffer's size gives back the default."""

    input_buf_size: int | None = None


class BoardTask:
    """The part of `nidaqmx.Task` that one finite analogue input needs."""

    def __init__(self, photodiode: Any) -> None:
        self._photodiode = photodiode
        self._is_running, self._source, self._samples = False, "", 1000
        self._range_v = (-5.0, 5.0)
        self.devices = [SimpleNamespace(product_type="emulated board")]
        self.ai_channels = SimpleNamespace(add_ai_voltage_chan=self.add_ai_voltage_chan)
        self.timing = SimpleNamespace(cfg_samp_clk_timing=self.cfg_samp_clk_timing, samp_clk_rate=1000.0)
        self.start_trigger = SimpleNamespace(
            cfg_dig_edge_start_trig=self.cfg_dig_edge_start_trig,
            disable_start_trig=lambda: self.cfg_dig_edge_start_trig(""),
            retriggerable=False,
        )
        self.triggers, self.in_stream = SimpleNamespace(start_trigger=self.start_trigger), InStream()

    def add_ai_voltage_chan(
        self, physical_channel: str, *, terminal_config: Any, min_val: float, max_val: float
    ) -> None:
        self._range_v = min_val, max_val

    def cfg_samp_clk_timing(self, rate: float, *, sample_mode: AcquisitionType, samps_per_chan: int) -> None:
        self._must_be_stopped()
        if sample_mode is not AcquisitionType.FINITE or samps_per_chan < 2:
            raise DaqError("", DAQmxErrors.INVALID_ATTRIBUTE_VALUE)
        self.timing.samp_clk_rate, self._samples = TIMEBASE_HZ / round(TIMEBASE_HZ / rate), samps_per_chan

    def cfg_dig_edge_start_trig(self, trigger_source: str) -> None:
        self._must_be_stopped()
        self._source = trigger_source

    def _must_be_stopped(self) -> None:
        if self._is_running:
            raise DaqError("", DAQmxErrors.CAN_NOT_PERFORM_OP_WHILE_TASK_RUNNING)

    def start(self) -> None:
        self._must_be_stopped()
        self._is_running = True
        self._photodiode.set_exposure(
            max(self._samples / self.timing.samp_clk_rate, self._photodiode.spec.exposure_range_s[0])
        )
        self._photodiode.arm(external=bool(self._source))
        if not self._source:
            self._photodiode.trigger()

    def read(self, number_of_samples_per_channel: int, timeout: float) -> list[float]:
        exposures = number_of_samples_per_channel // self._samples
        if exposures > 1 and not self.start_trigger.retriggerable:
            raise DaqError("", DAQmxErrors.SAMPLES_WILL_NEVER_BE_AVAILABLE)
        if number_of_samples_per_channel > (self.in_stream.input_buf_size or self._samples):
            raise DaqError("", DAQmxErrors.SAMPLES_NO_LONGER_AVAILABLE)
        try:
            frames = self._photodiode.read(exposures, timeout)
        except DeviceTimeoutError:
            raise DaqError("", DAQmxErrors.SAMPLES_NOT_YET_AVAILABLE) from None
        full_v, (low_v, high_v) = self._photodiode.spec.range_v, self._range_v
        volts = (-full_v + frames.pixels * (2 * full_v / 2**frames.bits)).clip(low_v, high_v)
        return volts.repeat(self._samples).tolist()

    def stop(self) -> None:
        self._is_running = False

    close = stop


@contextmanager
def connect(photodiode: Any, options: DaqOptions) -> Iterator[StandIn]:
    task = BoardTask(photodiode)

    class Plugged(DaqPhotodiode):
        def _connect(self) -> BoardTask:
            return task

    yield StandIn(photodiode, options, task, Plugged)
