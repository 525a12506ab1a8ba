"""A free-running camera as OpenCV presents it on Linux: the frames that wait in its queue are old."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
from numpy.typing import NDArray

from hil_devices.contracts import Region
from hil_devices.drivers.options import UvcOptions
from hil_devices.drivers.uvc import UvcCamera
from hil_devices.kinds.camera import Camera
from hil_sim.emulation.wire.stand_in import StandIn, expose

QUEUE_FRAMES = 4
AUTOMATIC_EXPOSURE = 3


class QueueingCapture:
    """The part of `cv2.VideoCapture` that a driver needs. A frame is exposed when a buffer comes free."""

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._queue: deque[NDArray[np.uint16]] = deque()
        self._properties: dict[int, float] = {cv2.CAP_PROP_AUTO_EXPOSURE: AUTOMATIC_EXPOSURE}
        self._properties[cv2.CAP_PROP_FRAME_HEIGHT], self._properties[cv2.CAP_PROP_FRAME_WIDTH] = (
            camera.spec.shape
        )
        camera.set_window(Region(0, 0, *camera.spec.shape))
        camera.arm()

    def isOpened(self) -> bool:
        return True

    def getBackendName(self) -> str:
        return "V4L2"

    def get(self, key: int) -> float:
        return self._properties.get(key, -1.0)

    def set(self, key: int, value: float) -> bool:
        if key == cv2.CAP_PROP_EXPOSURE:
            if self.get(cv2.CAP_PROP_AUTO_EXPOSURE) == AUTOMATIC_EXPOSURE:
                return False
            value = round(self._camera.set_exposure(value / 1e4) * 1e4)
        if key not in (cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH):
            self._properties[key] = value
        return True

    def grab(self) -> bool:
        while len(self._queue) <= QUEUE_FRAMES:
            self._queue.append(expose(self._camera))
        self._grabbed = self._queue.popleft()
        return True

    def read(self) -> tuple[bool, NDArray]:
        self.grab()
        if self.get(cv2.CAP_PROP_CONVERT_RGB) == 0:
            return True, self._grabbed
        return True, np.dstack([(self._grabbed >> (self._camera.spec.bits - 8)).astype(np.uint8)] * 3)

    def release(self) -> None:
        self._queue.clear()


@contextmanager
def connect(camera: Camera, options: UvcOptions) -> Iterator[StandIn]:
    capture = QueueingCapture(camera)

    class Plugged(UvcCamera):
        def _connect(self) -> QueueingCapture:
            return capture

    yield StandIn(camera, options.model_copy(update={"padding_bits": 0}), capture, Plugged)
