"""A panel on a video port: an Xvfb server of the panel's size, whose frame buffer is read back."""

import os
import select
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from hil_devices.drivers.display import DisplayDmd, DisplaySlm
from hil_devices.drivers.options import DisplayOptions
from hil_devices.errors import DeviceError
from hil_devices.kinds.slm import SlmSpec
from hil_sim.emulation.wire.stand_in import PATIENCE_S, StandIn, Unavailable, cropped

BLUE, GREEN, RED = range(3)

# Xvfb has no graphics card, and SDL would emulate one at great cost.
SOFTWARE_RENDERING = {
    "SDL_VIDEODRIVER": "x11",
    "SDL_RENDER_DRIVER": "software",
    "SDL_FRAMEBUFFER_ACCELERATION": "0",
}


@contextmanager
def xvfb(shape: tuple[int, int]) -> Iterator[tuple[str, NDArray[np.uint8]]]:
    """Yield the display's name, and a live view of its pixels [row, column, blue green red]."""
    if shutil.which("Xvfb") is None:
        raise Unavailable("the wire target needs Xvfb, which runs on Linux: apt install xvfb libxrandr2")
    with tempfile.TemporaryDirectory(prefix="hil-xvfb-") as folder:
        screen = ["-screen", "0", f"{shape[1]}x{shape[0]}x24", "-fbdir", folder]
        quiet = ["-nolisten", "tcp", "-nocursor", "-noreset", "-extension", "GLX"]
        command = ["Xvfb", "-displayfd", "1", *screen, *quiet]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                assert server.stdout is not None
                ready = select.select([server.stdout], [], [], PATIENCE_S)[0]
                if not ready or not (number := server.stdout.readline().strip()):
                    raise DeviceError("Xvfb did not start")
                yield f":{int(number)}", _map_pixels(Path(folder, "Xvfb_screen0"), shape)
            finally:
                server.terminate()


def _map_pixels(path: Path, shape: tuple[int, int]) -> NDArray[np.uint8]:
    """The file is an XWD image: a header of big-endian words, 12 bytes for each colour, then the rows."""
    contents = np.memmap(path, np.uint8, "r")
    header = struct.unpack_from(">20I", contents.data)
    start, row_bytes = header[0] + 12 * header[19], header[12]
    rows = np.asarray(contents[start : start + shape[0] * row_bytes]).reshape(shape[0], -1, 4)
    return rows[:, : shape[1], :3]


class VideoPanel:
    def __init__(self, device: Any, options: DisplayOptions, pixels: NDArray[np.uint8]) -> None:
        self._device, self._options, self.pixels = device, options, pixels

    def scan_out(self) -> None:
        """Pass what is on the screen now to the emulator."""
        if isinstance(self._device.spec, SlmSpec):
            self._device.show(*cropped(self._codes()))
        else:
            self._show_planes()

    def _codes(self) -> NDArray:
        if self._device.spec.bits == 8:
            return np.ascontiguousarray(self.pixels[..., GREEN])
        red, green, blue = (self.pixels[..., channel].astype(np.uint16) for channel in (RED, GREEN, BLUE))
        return red // 32 * 128 + green // 32 * 16 + blue // 16

    def _show_planes(self) -> None:
        grey = self._options.encoding == "grey"
        channels, region = cropped(np.moveaxis(self.pixels, -1, 0)[[GREEN] if grey else [GREEN, RED, BLUE]])
        slots = np.unpackbits(channels, axis=0, bitorder="little").astype(bool)
        times = [2**bit / 255 for bit in range(8)] if grey else [1 / 24] * 24
        # Slots that show the same picture are one plane to the camera, which only sums intensities.
        planes: dict[bytes, tuple[NDArray, float]] = {}
        for slot, time in sorted(zip(slots, times, strict=True), key=lambda pair: not pair[0].any()):
            earlier = planes.get(slot.tobytes(), (slot, 0.0))[1]
            planes[slot.tobytes()] = slot, earlier + time / self._options.refresh_hz
        pictures, durations_s = zip(*planes.values(), strict=True)
        self._device.show(np.stack(pictures), durations_s, region)


@contextmanager
def connect(device: Any, options: DisplayOptions) -> Iterator[StandIn]:
    with xvfb(device.spec.shape) as (display, pixels):
        options = options.model_copy(update={"screen": "screen", "x_display": display})
        panel = VideoPanel(device, options, pixels)
        driver: Any = DisplaySlm if isinstance(device.spec, SlmSpec) else DisplayDmd

        class Cabled(driver):
            """Xvfb has no refresh, so each picture is scanned out once, when the driver has presented it."""

            def __init__(self, *arguments: Any) -> None:
                with mock.patch.dict(os.environ, SOFTWARE_RENDERING):
                    super().__init__(*arguments)

            def _present(self, *picture: Any) -> None:
                super()._present(*picture)
                panel.scan_out()

        yield StandIn(device, options, panel, Cabled)
