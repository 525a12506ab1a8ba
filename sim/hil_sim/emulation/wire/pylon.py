"""pylon's own camera emulator, fed with an emulator's frames through the image files that it plays."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from hil_devices.contracts import Region
from hil_devices.drivers.basler import BaslerCamera
from hil_devices.drivers.options import BaslerOptions
from hil_devices.errors import DeviceTimeoutError
from hil_devices.kinds.camera import Camera
from hil_sim.emulation.wire.stand_in import StandIn, Unavailable, expose

MAX_CAMERAS = 8
_serials = [f"0815-{index:04d}" for index in range(MAX_CAMERAS)]


class ImageFolder:
    """pylon plays a folder's files in turn and reads each afresh, but keeps a lone file for ever."""

    def __init__(self, path: Path, bits: int) -> None:
        self.path, self._bits, self._played = path, bits, 0

    def rewind(self, window: Region) -> None:
        self._window, self._played = window, 0
        for _ in range(2):
            self.put(np.zeros(window.shape, np.uint16))

    def put(self, pixels: NDArray[np.uint16]) -> None:
        # pylon crops a file to the window itself, and takes a deep pixel from the top of its 16 bits.
        image: NDArray = np.pad(pixels, ((self._window.top, 0), (self._window.left, 0)))
        image = image.astype(np.uint8) if self._bits == 8 else image << (16 - self._bits)
        cv2.imwrite(str(self.path / f"{self._played % 2}.png"), image)
        self._played += 1


@contextmanager
def connect(camera: Camera, options: BaslerOptions) -> Iterator[StandIn]:
    if not _serials:
        raise Unavailable(f"pylon emulates up to {MAX_CAMERAS} cameras")
    os.environ["PYLON_CAMEMU"] = str(MAX_CAMERAS)

    class Fed(BaslerCamera):
        """pylon's emulator has no optics and no trigger input, so its settings are applied to ours."""

        def _open(self) -> None:
            super()._open()
            for node, side in zip(
                (self._camera.HeightMax, self._camera.WidthMax), camera.spec.shape, strict=True
            ):
                node.Value = max(node.Value, side)

        def _start(self, external: bool) -> None:
            nodes = self._camera
            window = Region(nodes.OffsetY.Value, nodes.OffsetX.Value, nodes.Height.Value, nodes.Width.Value)
            camera.set_window(window, nodes.BinningHorizontal.Value)
            camera.arm(external)
            images.rewind(window)
            nodes.ImageFileMode.Value, nodes.ImageFilename.Value = "On", str(images.path)
            super()._start(external)

        def _set_exposure(self, exposure_s: float) -> float:
            super()._set_exposure(exposure_s)
            return camera.set_exposure(self._camera.ExposureTime.Value / 1e6)

        def _snap(self) -> NDArray | None:
            images.put(expose(camera))
            return super()._snap()

        def _has_frame(self, timeout_s: float) -> bool:
            try:
                images.put(camera.read(1, 0.0).pixels[0])
            except DeviceTimeoutError:
                return super()._has_frame(timeout_s)
            self._set("TriggerSource", "Software")
            self._camera.WaitForFrameTriggerReady(self._patience_ms())
            self._camera.ExecuteSoftwareTrigger()
            return super()._has_frame(self._timeout_s)

    serial = _serials.pop(0)
    try:
        with tempfile.TemporaryDirectory(prefix="hil-pylon-") as folder:
            images = ImageFolder(Path(folder), camera.spec.bits)
            pointed = options.model_copy(
                update={"serial": serial, "transport": "emulator", "padding_bits": 0}
            )
            yield StandIn(camera, pointed, images, Fed)
    finally:
        _serials.insert(0, serial)
