"""Any Micro-Manager camera, through pymmcore-plus: a C++ adapter, or a camera device written in Python."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from numpy.typing import NDArray
from pymmcore_plus.experimental.unicore import UniMMCore

from hil_devices.clock import Clock
from hil_devices.contracts import Region
from hil_devices.drivers.camera import CameraDriver, covers
from hil_devices.drivers.options import MicroManagerOptions
from hil_devices.drivers.support import check_shape
from hil_devices.errors import DeviceError
from hil_devices.kinds.camera import CameraSpec

LABEL = "Camera"


class MicroManagerCamera(CameraDriver):
    def __init__(self, name: str, spec: CameraSpec, options: MicroManagerOptions, clock: Clock) -> None:
        self._options = options
        self._core: Any = None
        self._software_trigger: dict[str, str] = {}
        self._in_sequence = False
        super().__init__(name, spec, options, clock, options.padding_bits)

    def _open(self) -> None:
        options = self._options
        core = self._core = UniMMCore(mm_path=options.folder)
        core.loadDevice(LABEL, options.adapter, options.device)
        early = {
            key: value
            for key, value in options.properties.items()
            if core.hasProperty(LABEL, key) and core.isPropertyPreInit(LABEL, key)
        }
        self._set(early)
        core.initializeDevice(LABEL)
        core.setCameraDevice(LABEL)
        core.setAutoShutter(False)
        self._set({key: value for key, value in options.properties.items() if key not in early})
        self._software_trigger = {key: core.getProperty(LABEL, key) for key in options.external_trigger}
        self._set_binning(1)
        check_shape(self.name, (core.getImageHeight(), core.getImageWidth()), self.spec.shape)
        if (depth := core.getImageBitDepth()) < self.spec.bits:
            raise DeviceError(
                f"{self.name} sends {depth} bits, not {self.spec.bits}: choose its mode in `properties`"
            )

    def _identify(self) -> str:
        known = [key for key in ("CameraName", "CameraID") if self._core.hasProperty(LABEL, key)]
        answers = [self._core.getProperty(LABEL, key) for key in known]
        return ", ".join(
            [f"Micro-Manager {self._options.adapter}/{self._options.device}", *map(str, answers)]
        )

    def _set_exposure(self, exposure_s: float) -> float:
        self._core.setExposure(exposure_s * 1e3)
        return self._core.getExposure() / 1e3

    def _set_binning(self, binning: int) -> int:
        self._core.clearROI()
        # Adapters spell it "2" or "2x2". Other spellings name sensor modes, which `properties` chooses.
        allowed = self._core.getAllowedPropertyValues(LABEL, "Binning")
        for factor in (binning, 1):
            for spelling in (factor, f"{factor}x{factor}"):
                if str(spelling) in allowed:
                    self._set({"Binning": spelling})
                    return factor
        return 1

    def _set_readout(self, wanted: Region) -> Region:
        # Adapters round a window as they please, or have none: then the whole sensor is read.
        with suppress(RuntimeError):
            self._core.setROI(wanted.left, wanted.top, wanted.width, wanted.height)
        if not covers(self._window(), wanted):
            self._core.clearROI()
        return self._window()

    def _window(self) -> Region:
        left, top, width, height = self._core.getROI()
        return Region(top, left, height, width)

    def _start(self, external: bool) -> None:
        if external:
            if not self._options.external_trigger:
                raise DeviceError(f"{self.name}: a trigger cable needs the driver's `external_trigger`")
            self._in_sequence = True
            self._set(self._options.external_trigger)
            self._core.clearCircularBuffer()
            self._core.startContinuousSequenceAcquisition(0)

    def _stop(self) -> None:
        if self._in_sequence:
            self._in_sequence = False
            self._core.stopSequenceAcquisition()
            self._set(self._software_trigger)

    def _snap(self) -> NDArray:
        self._core.snapImage()
        return self._core.getImage()

    def _has_frame(self, timeout_s: float) -> bool:
        if not self._core.getRemainingImageCount():
            time.sleep(timeout_s)
        return self._core.getRemainingImageCount() > 0

    def _take_frame(self) -> NDArray:
        if self._core.isBufferOverflowed():
            raise DeviceError(f"{self.name}: Micro-Manager's buffer overflowed, so frames were lost")
        return self._core.popNextImage()

    def _close(self) -> None:
        if self._core is not None:
            try:
                self._stop()
            finally:
                self._core.unloadAllDevices()

    def _set(self, properties: Mapping[str, str | float]) -> None:
        for key, value in properties.items():
            self._core.setProperty(LABEL, key, value)
            applied = self._core.getProperty(LABEL, key)
            if not _same(applied, value):
                raise DeviceError(f"{self.name} ignored {key} = {value}: it reads back as {applied}")


def _same(applied: str, asked: str | float) -> bool:
    """Micro-Manager gives every value as text, and numbers to four decimals."""
    try:
        return math.isclose(float(applied), float(asked), abs_tol=1e-4)
    except ValueError:
        return str(applied) == str(asked)
