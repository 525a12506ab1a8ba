"""slmsuite devices whose hardware is an emulator. All of slmsuite's own handling runs above them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray
from slmsuite.hardware.cameras.camera import Camera as SuiteCamera
from slmsuite.hardware.slms.simulated import SimulatedSLM

from hil_devices.contracts import Region
from hil_devices.drivers.options import SlmsuiteOptions
from hil_devices.drivers.slmsuite import SlmsuiteCamera, SlmsuiteSlm
from hil_devices.kinds.camera import Camera
from hil_devices.kinds.slm import PhaseModulator, SlmSpec
from hil_sim.emulation.wire.stand_in import StandIn, cropped, expose


class ForwardingSlm(SimulatedSLM):
    def __init__(self, slm: PhaseModulator) -> None:
        self._emulator = slm
        super().__init__(slm.spec.shape[::-1], bitdepth=slm.spec.bits, name="stand-in", gpu=False)

    def _set_phase_hw(self, display: NDArray) -> None:
        self._emulator.show(*cropped(display))


class ForwardingCamera(SuiteCamera):
    def __init__(self, camera: Camera) -> None:
        self._emulator = camera
        self._set_exposure_hw(camera.spec.exposure_range_s[0])
        self._set_woi_hw((0, camera.spec.shape[1], 0, camera.spec.shape[0]))
        super().__init__(camera.spec.shape[::-1], bitdepth=camera.spec.bits, name="stand-in")

    def _get_exposure_hw(self) -> float:
        return self._applied_s

    def _set_exposure_hw(self, exposure_s: float) -> None:
        self._applied_s = self._emulator.set_exposure(exposure_s)

    def _get_woi_hw(self) -> tuple[int, int, int, int]:
        return self._window.left, self._window.width, self._window.top, self._window.height

    def _set_woi_hw(self, woi: tuple[int, int, int, int]) -> None:
        left, width, top, height = woi
        self._window = self._emulator.set_window(Region(top, left, height, width))
        self._emulator.arm()

    def _get_image_hw(self, timeout_s: float) -> NDArray:
        return expose(self._emulator)

    def close(self) -> None:
        """The emulator belongs to its world."""


@contextmanager
def connect(device: Any, options: SlmsuiteOptions) -> Iterator[StandIn]:
    is_slm = isinstance(device.spec, SlmSpec)
    forwarding = ForwardingSlm(device) if is_slm else ForwardingCamera(device)
    driver: Any = SlmsuiteSlm if is_slm else SlmsuiteCamera

    class Plugged(driver):
        def _connect(self) -> Any:
            return forwarding

    yield StandIn(device, options, forwarding, Plugged)
