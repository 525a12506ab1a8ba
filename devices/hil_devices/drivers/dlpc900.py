"""DMDs behind a TI DLPC900, in pattern-on-the-fly mode over USB HID (TI DLPU018J).

Every plane is a 1-bit pattern with its own exposure: the controller's deeper patterns rely on pulsed LEDs.
"""

import struct
import time
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import hid
import numpy as np

from hil_devices.checks import check_range
from hil_devices.clock import Clock
from hil_devices.contracts import Planes, Region
from hil_devices.drivers.dlpc900_image import encode_image
from hil_devices.drivers.options import Dlpc900Options
from hil_devices.drivers.planes import pack_planes
from hil_devices.drivers.support import Worker, check_shape, closed_on_failure, on_panel
from hil_devices.errors import DeviceError, DeviceTimeoutError
from hil_devices.kinds.dmd import DmdSpec, check_planes

USB_ID = (0x0451, 0xC900)
REPORT_BYTES = 64
CHUNK_BYTES = 504
PLANES_PER_IMAGE = 24
MAX_ENTRIES = 400
MIN_DARK_US = 105
READ, REPLY, ERROR = 0x80, 0x40, 0x20  # flags in a packet's first byte
STOP, START, ON_THE_FLY = b"\x00", b"\x02", b"\x03"

# By the first byte of the hardware configuration. Types 2 to 4 have two controllers, each with half an image.
SHAPES = {1: (1080, 1920), 5: (768, 1024)}
DUAL_CONTROLLER = (2, 3, 4)
MAX_REST_S = 10.0  # of darkness after a pattern
ONE_BIT_RED_CLEARED = b"\x11"  # a table entry's options: 1 bit deep, red LED on, cleared after its exposure
TRIGGER_PULSE_US = 20  # the pulse that trigger output 2 gives as a pattern begins


class Command(IntEnum):
    ERROR_CODE = 0x0100
    ERROR_TEXT = 0x0101
    POWER_MODE = 0x0200
    IDLE_MODE = 0x0201
    HARDWARE = 0x0206
    FLIP_LONG_AXIS = 0x1008
    FLIP_SHORT_AXIS = 0x1009
    DISPLAY_MODE = 0x1A1B
    TRIGGER_OUT_2 = 0x1A1E
    START_STOP = 0x1A24
    BEGIN_IMAGE = 0x1A2A
    IMAGE_DATA = 0x1A2B
    INVERT = 0x1A30
    CONFIGURE_TABLE = 0x1A31
    DEFINE_ENTRY = 0x1A34


def table_entry(index: int, exposure_us: int, dark_us: int = 0, trigger: bool = True) -> bytes:
    """The bytes that define entry `index` of the pattern table: one plane of one uploaded image."""
    image, bit = divmod(index, PLANES_PER_IMAGE)
    return (
        index.to_bytes(2, "little")
        + exposure_us.to_bytes(3, "little")
        + ONE_BIT_RED_CLEARED
        + dark_us.to_bytes(3, "little")
        + struct.pack("<?H", not trigger, bit << 11 | image)
    )


class Dlpc900:
    def __init__(self, name: str, spec: DmdSpec, options: Dlpc900Options, clock: Clock) -> None:
        self.name, self.spec, self._options, self._clock = name, spec, options, clock
        self._usb: Any = None
        self._sequence = 0
        self._worker = Worker(name, options.timeout_s)
        with closed_on_failure(self):
            self._usb = self._worker.call(self._connect)
            hardware = self._read(Command.HARDWARE)[0]
            if hardware in DUAL_CONTROLLER:
                raise DeviceError(f"{name} has two controllers, and this driver loads only one")
            check_shape(name, SHAPES.get(hardware, spec.shape), spec.shape)
            for mode, state in ((Command.POWER_MODE, "on standby"), (Command.IDLE_MODE, "in idle mode")):
                if self._read(mode)[0] & 1:
                    raise DeviceError(f"{name} is {state}: switch it off and on")
            # Patterns can be stopped only in a pattern mode, and must be before a change of mode.
            if self._read(Command.DISPLAY_MODE)[0]:
                self._write(Command.START_STOP, STOP)
            self._write(Command.DISPLAY_MODE, ON_THE_FLY)
            if self._read(Command.DISPLAY_MODE)[:1] != ON_THE_FLY:
                raise DeviceError(f"{name} ignored the change to pattern-on-the-fly mode")
            for leftover in (Command.FLIP_LONG_AXIS, Command.FLIP_SHORT_AXIS, Command.INVERT):
                self._write(leftover, b"\x00")
            self._write(Command.TRIGGER_OUT_2, struct.pack("<?hh", False, 0, TRIGGER_PULSE_US))

    def identify(self) -> str:
        tag = self._read(Command.HARDWARE)[1:].partition(b"\x00")[0].decode("latin-1")
        return f"TI DLPC900, firmware {tag}"

    def show(self, planes: Planes, durations_s: Sequence[float], region: Region) -> tuple[float, ...]:
        check_planes(self.name, self.spec, planes, durations_s, region)
        return self._start(planes[None], durations_s, region, rest_us=0, loop=True)

    def play(self, patterns: Planes, durations_s: Sequence[float], region: Region, rest_s: float) -> None:
        check_planes(self.name, self.spec, patterns, durations_s, region)
        check_range(self.name, "rest_s", rest_s, 0, MAX_REST_S)
        rest_us = max(round(rest_s * 1e6), MIN_DARK_US)
        applied_s = self._start(patterns, durations_s, region, rest_us, loop=False)
        self._clock.sleep(len(patterns) * (sum(applied_s) + rest_us / 1e6))

    def close(self) -> None:
        usb = self._usb
        try:
            if usb is not None:
                self._write(Command.START_STOP, STOP)
        finally:
            self._usb = None
            self._worker.stop(lambda: usb is not None and usb.close())

    def _connect(self) -> Any:
        paths = [
            device["path"]
            for device in hid.enumerate(*USB_ID)
            if device["interface_number"] == 0 and self._options.serial in (None, device["serial_number"])
        ]
        if len(paths) != 1:
            raise DeviceError(f"{self.name}: {len(paths)} DLPC900 controllers match, and exactly one must")
        usb = hid.device()
        usb.open_path(paths[0])
        return usb

    def _start(
        self, patterns: Planes, durations_s: Sequence[float], region: Region, rest_us: int, loop: bool
    ) -> tuple[float, ...]:
        exposures_us = [round(duration_s * 1e6) for duration_s in durations_s]
        planes = patterns.reshape(-1, *region.shape)
        check_range(self.name, "plane count", len(planes), 1, MAX_ENTRIES)
        self._write(Command.START_STOP, STOP)
        for index in range(len(planes)):
            plane = index % len(exposures_us)
            dark_us = rest_us if plane == len(exposures_us) - 1 else 0
            self._write(Command.DEFINE_ENTRY, table_entry(index, exposures_us[plane], dark_us, plane == 0))
        self._write(Command.CONFIGURE_TABLE, struct.pack("<HI", len(planes), 0 if loop else len(planes)))
        for first in reversed(range(0, len(planes), PLANES_PER_IMAGE)):
            group = planes[first : first + PLANES_PER_IMAGE]
            words = pack_planes(group, [1 << bit for bit in range(len(group))])
            self._upload(first // PLANES_PER_IMAGE, on_panel(words, region, self.spec.shape, np.uint32))
        self._write(Command.START_STOP, START)
        return tuple(exposure_us / 1e6 for exposure_us in exposures_us)

    def _upload(self, index: int, words: np.ndarray) -> None:
        image = encode_image(words)
        self._write(Command.BEGIN_IMAGE, struct.pack("<HI", index, len(image)))
        for offset in range(0, len(image), CHUNK_BYTES):
            chunk = image[offset : offset + CHUNK_BYTES]
            # Like TI's own library, ask for no reply to image data.
            self._exchange(Command.IMAGE_DATA, struct.pack("<H", len(chunk)) + chunk, flags=0)
        self._check_error(Command.IMAGE_DATA)

    def _read(self, command: Command) -> bytes:
        return self._write(command, b"", READ)

    def _write(self, command: Command, data: bytes, flags: int = 0) -> bytes:
        failed, reply = self._exchange(command, data, flags | REPLY)
        if failed:
            self._check_error(command)
            raise DeviceError(f"{self.name} refused {command.name}")
        return reply

    def _check_error(self, command: Command) -> None:
        if code := int.from_bytes(self._exchange(Command.ERROR_CODE, b"", READ | REPLY)[1][:1]):
            text = self._exchange(Command.ERROR_TEXT, b"", READ | REPLY)[1].partition(b"\x00")[0]
            raise DeviceError(
                f"{self.name} refused {command.name} with error {code}: {text.decode('latin-1')}"
            )

    def _exchange(self, command: Command, data: bytes, flags: int) -> tuple[bool, bytes]:
        """Return whether the reply's error flag is set, and its data."""
        self._sequence = (self._sequence + 1) % 256
        # Flags, sequence byte, length and command. The length counts the command's two bytes.
        packet = struct.pack("<BBHH", flags, self._sequence, len(data) + 2, command) + data
        return self._worker.call(lambda: self._transfer(packet), extra_s=1.0)

    def _transfer(self, packet: bytes) -> tuple[bool, bytes]:
        for offset in range(0, len(packet), REPORT_BYTES):
            report = packet[offset : offset + REPORT_BYTES].ljust(REPORT_BYTES, b"\x00")
            # hidapi takes a report number first, which is 0 for a device that does not number its reports.
            if self._usb.write(b"\x00" + report) < 0:
                raise DeviceError(f"{self.name}: the USB write failed")
        return self._reply(sequence=packet[1]) if packet[0] & REPLY else (False, b"")

    def _reply(self, sequence: int) -> tuple[bool, bytes]:
        deadline = time.monotonic() + self._options.timeout_s
        while True:
            reply = self._report(deadline)
            flags, answers, length = struct.unpack_from("<BBH", reply)
            while len(reply) < 4 + length:
                reply += self._report(deadline)
            # Any other sequence byte marks a late reply to an earlier command.
            if answers == sequence:
                return bool(flags & ERROR), reply[4 : 4 + length]

    def _report(self, deadline: float) -> bytes:
        left_ms = round((deadline - time.monotonic()) * 1000)
        # To hidapi, a timeout of 0 means for ever.
        if left_ms > 0 and (report := self._usb.read(REPORT_BYTES, left_ms)):
            return bytes(report)
        raise DeviceTimeoutError(f"{self.name}: no answer within {self._options.timeout_s:g} s")
