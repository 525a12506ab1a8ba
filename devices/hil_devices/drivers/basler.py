"""Basler USB cameras, through pypylon. Only one transport layer is asked, so no network is searched."""

from typing import Any

from numpy.typing import NDArray
from pypylon import genicam, pylon

from hil_devices.clock import Clock
from hil_devices.contracts import Region
from hil_devices.drivers.camera import CameraDriver
from hil_devices.drivers.options import BaslerOptions
from hil_devices.errors import DeviceError
from hil_devices.kinds.camera import CameraSpec

TRANSPORTS = {"usb": "BaslerUsb", "emulator": "BaslerCamEmu"}
BUFFERS = 64

# Linear pixels and nothing automatic. A model may lack any of these.
PLAIN_SETTINGS = {
    "AcquisitionMode": "Continuous",
    "AcquisitionFrameRateEnable": False,
    "ExposureAuto": "Off",
    "ExposureMode": "Timed",
    "GainAuto": "Off",
    "Gamma": 1.0,
    "LUTEnable": False,
    "DigitalShift": 0,
    "ReverseX": False,
    "ReverseY": False,
    "CenterX": False,
    "CenterY": False,
    "TestImageSelector": "Off",
    "TestPattern": "Off",
}


class BaslerCamera(CameraDriver):
    def __init__(self, name: str, spec: CameraSpec, options: BaslerOptions, clock: Clock) -> None:
        self._options = options
        self._camera: Any = pylon.InstantCamera()
        super().__init__(name, spec, options, clock, options.padding_bits)

    def _open(self) -> None:
        transport = pylon.TlFactory.GetInstance().CreateTl(TRANSPORTS[self._options.transport])
        listed = transport.EnumerateDevices() if transport else ()
        found = {device.GetSerialNumber(): device for device in listed}
        if self._options.serial not in found:
            raise DeviceError(
                f"{self.name}: no camera has the serial number {self._options.serial} "
                f"(found: {', '.join(found) or 'none'})"
            )
        self._camera.Attach(transport.CreateDevice(found[self._options.serial]))
        self._camera.Open()
        self._camera.MaxNumBuffer.Value = BUFFERS
        for feature, value in PLAIN_SETTINGS.items():
            if self._has(feature):
                self._set(feature, value)
        for gain in filter(self._has, ("Gain", "GainRaw")):
            self._node(gain).Value = self._node(gain).Min
        self._set("PixelFormat", f"Mono{self.spec.bits}")
        # A burst trigger that was left on would hold back every frame.
        for selector in {"FrameBurstStart", "AcquisitionStart"} & {*self._camera.TriggerSelector.Symbolics}:
            self._set("TriggerSelector", selector)
            self._set("TriggerMode", "Off")
        self._set("TriggerSelector", "FrameStart")
        self._set("TriggerMode", "On")

    def _identify(self) -> str:
        info = self._camera.GetDeviceInfo()
        return f"Basler {info.GetModelName()}, serial {info.GetSerialNumber()}"

    def _set_exposure(self, exposure_s: float) -> float:
        node = self._node("ExposureTime" if self._has("ExposureTime") else "ExposureTimeAbs")
        node.Value = exposure_s * 1e6
        return node.Value / 1e6

    def _set_binning(self, binning: int) -> int:
        axes = ("BinningHorizontal", "BinningVertical")
        able = all(self._has(axis) and self._has(f"{axis}Mode") for axis in axes)
        if not able or any(self._node(axis).Max < binning for axis in axes):
            binning = 1
        for axis in filter(self._has, axes):
            self._set(axis, binning)
            if binning > 1:
                self._set(f"{axis}Mode", "Sum")
        return binning

    def _set_readout(self, wanted: Region) -> Region:
        top, height = self._set_span("OffsetY", "Height", wanted.top, wanted.height)
        left, width = self._set_span("OffsetX", "Width", wanted.left, wanted.width)
        return Region(top, left, height, width)

    def _set_span(self, offset_name: str, size_name: str, first: int, count: int) -> tuple[int, int]:
        """Round outwards to the camera's increments. The largest size depends on the offset."""
        offset, size = self._node(offset_name), self._node(size_name)
        offset.Value = 0
        start = first - first % offset.Inc
        # The increments above the least size that cover the span. -(-a // b) divides and rounds up.
        steps = max(0, -(-(first + count - start - size.Min) // size.Inc))
        size.Value = min(size.Min + steps * size.Inc, size.Max)
        offset.Value = min(start, offset.Max)
        return offset.Value, size.Value

    def _start(self, external: bool) -> None:
        self._set("TriggerSource", self._options.trigger_line if external else "Software")
        if external:
            self._set("TriggerActivation", "RisingEdge")
        self._camera.StartGrabbing(pylon.GrabStrategy_OneByOne)

    def _stop(self) -> None:
        self._camera.StopGrabbing()

    def _snap(self) -> NDArray | None:
        if self._camera.CanWaitForFrameTriggerReady():
            self._camera.WaitForFrameTriggerReady(self._patience_ms(), pylon.TimeoutHandling_ThrowException)
        self._camera.ExecuteSoftwareTrigger()
        return self._take_frame()

    def _has_frame(self, timeout_s: float) -> bool:
        return self._camera.GetGrabResultWaitObject().Wait(round(timeout_s * 1000))

    def _take_frame(self) -> NDArray | None:
        with self._camera.RetrieveResult(self._patience_ms(), pylon.TimeoutHandling_ThrowException) as result:
            # A failed grab may still have error code 0.
            return result.Array if result.GrabSucceeded() else None

    def _close(self) -> None:
        self._camera.DestroyDevice()

    def _patience_ms(self) -> int:
        return round((self._timeout_s + self._exposure_s) * 1000)

    def _node(self, feature: str) -> Any:
        return getattr(self._camera, feature)

    def _has(self, feature: str) -> bool:
        try:
            return genicam.IsWritable(self._node(feature))
        except genicam.LogicalErrorException:
            return False

    def _set(self, feature: str, value: object) -> None:
        node = self._node(feature)
        node.Value = value
        if node.Value != value:
            raise DeviceError(f"{self.name} ignored {feature} = {value}: it reads back as {node.Value}")
