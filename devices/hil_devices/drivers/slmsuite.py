"""Any SLM or camera that slmsuite drives. Only its transfer is used, not its phase conversion or waits."""

import pkgutil
from typing import Any

import slmsuite  # noqa: F401  # a missing extra should fail at import, like every other driver's
from numpy.typing import NDArray

from hil_devices.clock import Clock
from hil_devices.contracts import Codes, Region
from hil_devices.drivers.camera import CameraDriver, covers
from hil_devices.drivers.options import SlmsuiteOptions
from hil_devices.drivers.support import OPENING_TIMEOUT_S, Worker, check_shape, closed_on_failure, on_panel
from hil_devices.errors import DeviceError
from hil_devices.kinds.camera import CameraSpec
from hil_devices.kinds.slm import SlmSpec, check_codes


def _build(family: str, options: SlmsuiteOptions) -> Any:
    module, _, class_name = options.device.partition(".")
    return pkgutil.resolve_name(f"slmsuite.hardware.{family}.{module}:{class_name}")(**options.arguments)


def _check(name: str, device: Any, shape: tuple[int, int], spec: SlmSpec | CameraSpec) -> None:
    check_shape(name, shape, spec.shape)
    if device.bitdepth != spec.bits:
        raise DeviceError(f"{name} has {device.bitdepth} bits, but the bench file says {spec.bits}")


class SlmsuiteSlm:
    def __init__(self, name: str, spec: SlmSpec, options: SlmsuiteOptions, clock: Clock) -> None:
        self.name, self.spec, self._options = name, spec, options
        self._slm: Any = None
        self._worker = Worker(name, options.timeout_s)
        with closed_on_failure(self):
            self._slm = self._worker.call(self._connect, OPENING_TIMEOUT_S)
            _check(name, self._slm, self._slm.shape, spec)

    def _connect(self) -> Any:
        return _build("slms", self._options)

    def identify(self) -> str:
        return f"slmsuite {type(self._slm).__name__} {self._slm.name}"

    def show(self, codes: Codes, region: Region) -> None:
        check_codes(self.name, self.spec, codes, region)
        # slmsuite passes integers of the panel's own type straight to the hardware.
        panel = on_panel(codes, region, self.spec.shape, self._slm.dtype)
        self._worker.call(lambda: self._slm.set_phase(panel, phase_correct=False, settle=False))

    def close(self) -> None:
        self._worker.stop(lambda: self._slm is not None and self._slm.close())


class SlmsuiteCamera(CameraDriver):
    def __init__(self, name: str, spec: CameraSpec, options: SlmsuiteOptions, clock: Clock) -> None:
        self._options = options
        self._camera: Any = None
        super().__init__(name, spec, options, clock)

    def _connect(self) -> Any:
        return _build("cameras", self._options)

    def _open(self) -> None:
        self._camera = self._connect()
        _check(self.name, self._camera, self._camera.sensor_shape, self.spec)
        self._camera.set_binning(1)

    def _identify(self) -> str:
        return f"slmsuite {type(self._camera).__name__} {self._camera.name}"

    def _set_exposure(self, exposure_s: float) -> float:
        return self._camera.set_exposure(exposure_s)

    def _set_readout(self, wanted: Region) -> Region:
        for region in (wanted, Region(0, 0, *self.spec.shape)):
            left, width, top, height = self._camera.set_woi(
                (region.left, region.width, region.top, region.height)
            )
            if covers(applied := Region(top, left, height, width), wanted):
                break
        return applied

    def _snap(self) -> NDArray:
        # Some of slmsuite's cameras run freely, so drop the frames that were exposed before this call.
        self._camera.flush(self._timeout_s)
        return self._camera.get_image(self._timeout_s, hdr=False, averaging=False)

    def _close(self) -> None:
        if self._camera is not None:
            self._camera.close()
