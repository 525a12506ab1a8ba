"""USB video class cameras, through OpenCV. They run freely, so a trigger drains the queue first."""

import math
import sys
from typing import Any

import cv2
from numpy.typing import NDArray

from hil_devices.clock import Clock
from hil_devices.drivers.camera import CameraDriver
from hil_devices.drivers.options import UvcOptions
from hil_devices.drivers.support import check_shape
from hil_devices.errors import DeviceError
from hil_devices.kinds.camera import CameraSpec

V4L2_MANUAL_EXPOSURE = 1
V4L2_STEP_S = 100e-6


class UvcCamera(CameraDriver):
    def __init__(self, name: str, spec: CameraSpec, options: UvcOptions, clock: Clock) -> None:
        self._options = options
        self._capture: Any = None
        super().__init__(name, spec, options, clock, options.padding_bits)

    def _connect(self) -> Any:
        source = self._options.source
        if isinstance(source, str) and "%" in source:
            return cv2.VideoCapture(source, cv2.CAP_IMAGES)
        return cv2.VideoCapture(source, cv2.CAP_DSHOW if sys.platform == "win32" else cv2.CAP_V4L2)

    def _open(self) -> None:
        capture = self._capture = self._connect()
        if not capture.isOpened():
            raise DeviceError(f"{self.name}: OpenCV cannot open {self._options.source!r}")
        self._backend = capture.getBackendName()
        if self._backend != "CV_IMAGES":
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, self.spec.shape[1])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self.spec.shape[0])
            if self.spec.bits > 8:
                capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"Y16 "))
                capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        if self._backend == "V4L2":
            # DirectShow leaves automatic exposure by itself when an exposure is set.
            capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, V4L2_MANUAL_EXPOSURE)
            if capture.get(cv2.CAP_PROP_AUTO_EXPOSURE) != V4L2_MANUAL_EXPOSURE:
                raise DeviceError(f"{self.name} will not leave automatic exposure")
        sides = (cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH)
        check_shape(self.name, tuple(round(capture.get(side)) for side in sides), self.spec.shape)

    def _identify(self) -> str:
        return f"OpenCV {self._capture.getBackendName()} source {self._options.source}"

    def _set_exposure(self, exposure_s: float) -> float:
        in_octaves = self._backend == "DSHOW"
        setting = round(math.log2(exposure_s)) if in_octaves else max(1, round(exposure_s / V4L2_STEP_S))
        if not self._capture.set(cv2.CAP_PROP_EXPOSURE, setting):
            raise DeviceError(f"{self.name} refused exposure_s = {exposure_s:g}")
        applied = self._capture.get(cv2.CAP_PROP_EXPOSURE)
        return 2.0**applied if in_octaves else applied * V4L2_STEP_S

    def _exposure_step_s(self, exposure_s: float) -> float:
        # DirectShow's exposures are powers of two, so the nearest can be off by a factor of √2.
        return (math.sqrt(2) - 1) * exposure_s if self._backend == "DSHOW" else V4L2_STEP_S

    def _snap(self) -> NDArray:
        # Drop the queued frames, which were exposed before this call. A series of files has no queue.
        for _ in range(0 if self._backend == "CV_IMAGES" else self._options.queue_frames):
            self._capture.grab()
        arrived, frame = self._capture.read()
        if not arrived:
            raise DeviceError(f"{self.name} sent no frame")
        if self.spec.bits > 8 and frame.itemsize == 1:
            raise DeviceError(f"{self.name} sends 8 bits, not {self.spec.bits}: set `bits = 8`")
        # OpenCV gives an 8-bit monochrome sensor three equal channels. Of a colour sensor, this is green.
        return frame[..., 1] if frame.ndim == 3 else frame

    def _close(self) -> None:
        if self._capture is not None:
            self._capture.release()
