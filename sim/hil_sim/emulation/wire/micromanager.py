"""A Micro-Manager camera device in Python, whose sensor is an emulator at the end of a loopback socket."""

import base64
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from pymmcore_plus.experimental.unicore import CameraDevice

from hil_devices.contracts import Region
from hil_devices.drivers.options import MicroManagerOptions
from hil_devices.errors import DeviceTimeoutError, HilError
from hil_devices.kinds.camera import MAX_BINNING, Camera
from hil_sim.emulation.wire.server import HOST, serve_lines
from hil_sim.emulation.wire.stand_in import PATIENCE_S, StandIn, expose


class CameraResponder:
    """The emulator's end of the socket."""

    def __init__(self, camera: Camera) -> None:
        self._camera = camera

    def answer(self, line: str) -> str:
        try:
            return f"ok {self._obey(*line.split())}"
        except HilError as error:
            return f"error {error}"

    def _obey(self, command: str, *arguments: str) -> object:
        camera = self._camera
        if command == "shape":
            return "{} {}".format(*camera.spec.shape)
        if command == "exposure":
            return camera.set_exposure(float(arguments[0]))
        if command == "window":
            *region, binning, external = map(int, arguments)
            camera.set_window(Region(*region), binning)
            camera.arm(bool(external))
            return ""
        try:
            pixels = expose(camera) if command == "snap" else camera.read(1, 0.0).pixels[0]
        except DeviceTimeoutError:
            if command == "snap":
                raise
            return ""
        return base64.b64encode(pixels.astype("<u2").tobytes()).decode("ascii")


class SocketCamera(CameraDevice):
    """Micro-Manager's end. Like a real sensor, it rounds a window outwards to multiples of four."""

    def __init__(self) -> None:
        super().__init__()
        self._exposure_ms, self._binning, self._external = 10.0, 1, False
        self._stream: Any = None
        self._turn = threading.Lock()
        self.register_property("Port", default_value=0, is_pre_init=True)
        self.register_property(
            "TriggerMode",
            getter=lambda self: "External" if self._external else "Software",
            setter=SocketCamera._set_trigger_mode,
            allowed_values=["Software", "External"],
        )
        self.set_property_allowed_values("Binning", list(range(1, MAX_BINNING + 1)))

    def initialize(self) -> None:
        with socket.create_connection((HOST, int(self.get_property_value("Port"))), PATIENCE_S) as link:
            self._stream = link.makefile("rw", encoding="latin-1", newline="\n")
        self._sensor_shape = [int(side) for side in self._ask("shape").split()]
        self.clear_roi()

    def shutdown(self) -> None:
        if self._stream is not None:
            self._stream.close()

    def get_camera_name(self) -> str:
        return "stand-in"

    def get_exposure(self) -> float:
        return self._exposure_ms

    def set_exposure(self, exposure: float) -> None:
        self._exposure_ms = float(self._ask("exposure", exposure / 1e3)) * 1e3

    def get_binning(self) -> int:
        return self._binning

    def set_binning(self, binning: int) -> None:
        self._binning = int(binning)
        self.clear_roi()

    def shape(self) -> tuple[int, int]:
        return self._window.shape

    def dtype(self) -> Any:
        return np.uint16

    def get_roi(self) -> tuple[int, int, int, int]:
        return self._window.left, self._window.top, self._window.width, self._window.height

    def set_roi(self, x: int, y: int, width: int, height: int) -> None:
        rows, columns = (side // self._binning for side in self._sensor_shape)
        top, left = y // 4 * 4, x // 4 * 4
        bottom, right = min(rows, -(-(y + height) // 4) * 4), min(columns, -(-(x + width) // 4) * 4)
        self._window = Region(top, left, bottom - top, right - left)
        self._rearm()

    def clear_roi(self) -> None:
        self.set_roi(0, 0, self._sensor_shape[1], self._sensor_shape[0])

    def start_sequence(self, n: int | None, get_buffer: Callable[..., np.ndarray]) -> Iterator[Mapping]:
        # The core's thread looks at its flag only between frames, and no trigger may ever come.
        stopped = getattr(threading.current_thread(), "stop_event", threading.Event())
        taken = 0
        while taken != n and not stopped.is_set():
            if text := self._ask("poll" if self._external else "snap"):
                pixels = np.frombuffer(base64.b64decode(text), "<u2")
                get_buffer(self.shape(), np.uint16)[:] = pixels.reshape(self.shape())
                taken += 1
                yield {}
            else:
                stopped.wait(0.005)

    def _set_trigger_mode(self, mode: str) -> None:
        self._external = mode == "External"
        self._rearm()

    def _rearm(self) -> None:
        self._ask("window", *self._window, self._binning, int(self._external))

    def _ask(self, *words: object) -> str:
        with self._turn:
            print(*words, file=self._stream, flush=True)
            status, _, text = self._stream.readline().rstrip("\n").partition(" ")
        if status != "ok":
            raise RuntimeError(text or "the camera was unplugged")
        return text


@contextmanager
def connect(camera: Camera, options: MicroManagerOptions) -> Iterator[StandIn]:
    sensor = CameraResponder(camera)
    with serve_lines(lambda line: sensor.answer(line), "\n", "\n") as port:
        pointed = MicroManagerOptions(
            name=options.name,
            timeout_s=options.timeout_s,
            adapter=__name__,
            device=SocketCamera.__name__,
            properties={"Port": port},
            external_trigger={"TriggerMode": "External"},
        )
        yield StandIn(camera, pointed, sensor)
