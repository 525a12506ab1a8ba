"""SLMs and DMDs on a video port. A process of its own, in `window`, holds each panel's window."""

import os
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

from hil_devices.clock import Clock
from hil_devices.contracts import Codes, Planes, Region
from hil_devices.drivers import window
from hil_devices.drivers.options import DisplayOptions
from hil_devices.drivers.planes import is_binary_weighted, pack_planes, shares_of, whole_weights
from hil_devices.drivers.support import OPENING_TIMEOUT_S, Worker, closed_on_failure
from hil_devices.errors import DeviceError, InputError, OutOfRangeError
from hil_devices.kinds.dmd import DmdSpec, check_planes
from hil_devices.kinds.slm import SlmSpec, check_codes

VIDEO_PLANES = 24

for _library in ("pygame", "screeninfo"):
    if find_spec(_library) is None:
        raise ModuleNotFoundError(f"No module named {_library!r}")
OPAQUE = 0xFF000000  # the alpha byte of a pixel


class Display:
    """Pixels on one screen, unscaled and unfiltered."""

    def __init__(self, name: str, shape: tuple[int, int], refresh_hz: float, options: DisplayOptions) -> None:
        self.name = name
        environment = os.environ | ({"DISPLAY": options.x_display} if options.x_display else {})
        self._process = subprocess.Popen(
            # -P keeps this folder's modules from hiding the libraries that they are named after.
            [sys.executable, "-P", window.__file__, options.screen, *map(str, (*shape, refresh_hz))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
        )
        self._worker = Worker(name, options.timeout_s)
        with closed_on_failure(self):
            self._worker.call(self._reply, OPENING_TIMEOUT_S)

    def identify(self) -> str:
        return self._ask(window.HEADER.pack(window.DESCRIBE, 0, 0, 0, 0))

    def close(self) -> None:
        # The window holds nothing that needs saving, and its end also frees a worker that waits for it.
        self._process.kill()
        self._worker.stop(self._process.communicate)

    def _present(self, pixels: NDArray[np.uint8] | NDArray[np.uint32], region: Region) -> None:
        """Show greys, or words of the form 0xRRGGBB, and black around them."""
        opaque = pixels if pixels.itemsize == 1 else pixels | np.uint32(OPAQUE)
        self._ask(window.HEADER.pack(pixels.itemsize, *region), opaque.tobytes())

    def _ask(self, *parts: bytes) -> str:
        def exchange() -> str:
            assert self._process.stdin is not None
            self._process.stdin.writelines(parts)
            self._process.stdin.flush()
            return self._reply()

        return self._worker.call(exchange)

    def _reply(self) -> str:
        assert self._process.stdout is not None
        status, _, text = self._process.stdout.readline().decode("utf-8").strip().partition(" ")
        if status != "ok":
            raise DeviceError(f"{self.name}: {text or 'its window has closed'}")
        return text


class DisplaySlm(Display):
    def __init__(self, name: str, spec: SlmSpec, options: DisplayOptions, clock: Clock) -> None:
        if spec.bits > 10:
            raise InputError(
                f"{name}: the display driver sends codes of 8 or 10 bits, not {spec.bits}. "
                "Run the panel in its 8-bit mode with `bits = 8`, or use the slmsuite driver"
            )
        self.spec = spec
        super().__init__(name, spec.shape, spec.refresh_hz, options)

    def show(self, codes: Codes, region: Region) -> None:
        check_codes(self.name, self.spec, codes, region)
        if self.spec.bits == 8:
            self._present(codes.astype(np.uint8, copy=False), region)
        else:
            # UPOLabs' layout: 3, 3 and 4 bits at the top of red, green and blue.
            wide: NDArray = codes.astype(np.uint32)
            self._present((wide >> 7) << 21 | (wide >> 4 & 7) << 13 | (wide & 15) << 4, region)


class DisplayDmd(Display):
    """A DMD whose planes all fit in one video frame, which the screen repeats.

    A loop over several frames is refused, because a missed refresh would change its greys.
    """

    def __init__(self, name: str, spec: DmdSpec, options: DisplayOptions, clock: Clock) -> None:
        self.spec, self._options = spec, options
        super().__init__(name, spec.shape, options.refresh_hz, options)

    def show(self, planes: Planes, durations_s: Sequence[float], region: Region) -> tuple[float, ...]:
        check_planes(self.name, self.spec, planes, durations_s, region)
        weights = whole_weights(durations_s)
        if self._options.encoding == "grey":
            if weights is None or not is_binary_weighted(weights):
                raise OutOfRangeError(
                    f"{self.name}: a grey video frame holds up to 8 planes, each twice as long as the last"
                )
            self._present(pack_planes(planes, _grey_masks(len(weights))).astype(np.uint8), region)
        else:
            if weights is None or weights.sum() > VIDEO_PLANES:
                raise OutOfRangeError(
                    f"{self.name}: {len(durations_s)} planes of these durations do not fit "
                    f"the {VIDEO_PLANES} equal slots of a video frame"
                )
            self._present(pack_planes(planes, _slot_masks(weights.tolist())), region)
        return shares_of(1 / self._options.refresh_hz, weights)


def _grey_masks(count: int) -> list[int]:
    """For each of `count` binary-weighted planes, the bits of an 8-bit grey that show it.

    The planes repeat down from the top bit as often as all of them fit, so their ratios stay exact.
    """
    return [sum(1 << (low + plane) for low in range(8 - count, -1, -count)) for plane in range(count)]


def _slot_masks(weights: list[int]) -> list[int]:
    """For each plane, the bits of a 0xRRGGBB pixel that show it. Each bit is one equal slot of time.

    A plane gets `weight` slots, as many times over as fit. TI numbers the slots green, red, then blue.
    """
    bit_of_slot = [*range(8, 24), *range(8)]
    slots = iter(bit_of_slot)
    times = VIDEO_PLANES // sum(weights)
    return [sum(1 << next(slots) for _ in range(weight * times)) for weight in weights]
