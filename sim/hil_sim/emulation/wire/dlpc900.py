"""A TI DLPC900 at the level of USB reports, written from its programmer's guide (DLPU018J)."""

import io
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil_devices.drivers.dlpc900 import Dlpc900
from hil_devices.drivers.options import Dlpc900Options
from hil_sim.emulation.wire.stand_in import StandIn, cropped

ERRORS = {
    0: "No error",
    3: "Invalid command number",
    5: "Command not allowed in current mode",
    6: "Invalid command parameter",
    9: "Invalid BMP compression type",
    11: "Pattern BMP not present",
    14: "Pattern exposure time is out of range",
    15: "Pattern number is out of range",
    16: "Invalid pattern definition",
}


class Refusal(Exception):
    """Its argument is the controller's error code."""


def _require(condition: object, code: int) -> None:
    if not condition:
        raise Refusal(code)


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


class Entry(NamedTuple):
    number: int
    exposure_us: int
    depth: int
    leds: int
    dark_us: int
    triggers: bool
    image: int
    bit: int

    @classmethod
    def parse(cls, data: bytes) -> "Entry":
        _require(len(data) == 12, 6)
        bit, image = divmod(_number(data[10:]), 2048)
        depth, leds = data[5] // 2 % 8 + 1, data[5] // 16 % 8
        return cls(
            _number(data[:2]),
            _number(data[2:5]),
            depth,
            leds,
            _number(data[6:9]),
            not data[9] % 2,
            image,
            bit,
        )


def decode_image(file: bytes) -> NDArray[np.uint8]:
    """The three bytes of each pixel [row, column, byte], from a header and enhanced run-length data."""
    _require(file[:4] == b"Spld" and _number(file[8:12]) == len(file) - 48, 6)
    _require(file[25] == 2, 9)
    row_bytes, height = 3 * _number(file[4:6]), _number(file[6:8])
    stream, pixels = io.BytesIO(file[48:]), bytearray()

    def length() -> int:
        first = stream.read(1)
        _require(first, 6)
        return first[0] if first[0] < 128 else first[0] - 128 + 128 * _number(stream.read(1))

    while True:
        if repeats := length():
            _require(repeats > 1, 6)
            pixels += stream.read(3) * repeats
        elif (control := length()) == 0:
            _require(len(pixels) % row_bytes == 0, 6)
        elif control > 1:
            pixels += stream.read(3 * control)
        elif copies := length():
            _require(len(pixels) >= row_bytes, 6)
            pixels += pixels[-row_bytes:][: 3 * copies]
        else:
            _require(len(pixels) == row_bytes * height, 6)
            return np.frombuffer(pixels, np.uint8).reshape(height, -1, 3)


class Controller:
    """Has the methods of a `hid.device`. It starts as an evaluation module does: playing stored patterns."""

    def __init__(self, dmd: Any) -> None:
        self._dmd = dmd
        self.replies: deque[bytes] = deque()
        self.mode, self.running = 1, True
        self._packet = b""
        self._error, self._inverted = 0, True
        self._defined: dict[int, Entry] = {}
        self._table: list[Entry] = []
        self._to_show = 0
        self._images: dict[int, NDArray[np.uint8]] = {}
        self._upload: tuple[int, int, bytearray] | None = None

    def write(self, report: bytes) -> int:
        if len(report) != 65 or report[0] != 0:
            return -1
        self._packet += report[1:]
        end = 4 + _number(self._packet[2:4])
        if len(self._packet) >= end:
            packet, self._packet = self._packet[:end], b""
            self._receive(packet)
        return len(report)

    def read(self, size: int, timeout_ms: int) -> list[int]:
        return list(self.replies.popleft()) if self.replies else []

    def close(self) -> None:
        self.replies.clear()

    def _receive(self, packet: bytes) -> None:
        flags, command, data = packet[0], _number(packet[4:6]), packet[6:]
        answer = b""
        try:
            _require(len(packet) <= 512, 6)
            if flags & 0x80:
                answer = self._answer(command)
            else:
                self._error = 0
                self.obey(command, data)
        except Refusal as refusal:
            self._error, flags = refusal.args[0], flags | 0x20
        if flags & 0x40:
            reply = bytes([flags, packet[1]]) + len(answer).to_bytes(2, "little") + answer
            self.replies.extend(reply[at : at + 64].ljust(64, b"\0") for at in range(0, len(reply), 64))

    def _answer(self, command: int) -> bytes:
        hardware = 1 if self._dmd.spec.shape == (1080, 1920) else 0
        answers = {
            0x0100: bytes([self._error]),
            0x0101: ERRORS[self._error].encode("ascii").ljust(128, b"\0"),
            0x0200: b"\0",
            0x0201: b"\0",
            0x0206: bytes([hardware]) + b"stand-in".ljust(31, b"\0"),
            0x1A1B: bytes([self.mode]),
        }
        _require(command in answers, 3)
        return answers[command]

    def obey(self, command: int, data: bytes) -> None:
        if command == 0x1A24:
            _require(self.mode != 0, 5)
            self.running = False
            if data == b"\x02":
                self._start()
            return
        _require(not self.running, 5)
        if command == 0x1A1B:
            self.mode = data[0]
        elif command == 0x1A30:
            self._inverted = data != b"\0"
        elif command in (0x1008, 0x1009):
            _require(data == b"\0", 6)
        elif command == 0x1A1E:
            _require(len(data) == 5, 6)
        elif command == 0x1A34:
            entry = Entry.parse(data)
            _require(entry.number < 400, 15)
            _require(entry.exposure_us >= round(self._dmd.spec.min_plane_s * 1e6), 14)
            self._defined[entry.number], self._table = entry, []
        elif command == 0x1A31:
            count, self._to_show = _number(data[:2]), _number(data[2:])
            _require(count and all(number in self._defined for number in range(count)), 16)
            self._table = [self._defined[number] for number in range(count)]
            self._images.clear()
        elif command == 0x1A2A:
            index = _number(data[:2])
            _require(self.mode == 3, 5)
            _require(index < min(self._images, default=18), 6)
            self._upload = index, _number(data[2:]), bytearray()
        else:
            _require(command == 0x1A2B, 3)
            self._load(data)

    def _load(self, data: bytes) -> None:
        if self._upload is None or _number(data[:2]) != len(data) - 2:
            raise Refusal(6)
        index, size, file = self._upload
        file += data[2:]
        if len(file) >= size:
            self._upload, self._images[index] = None, decode_image(bytes(file))
            _require(self._images[index].shape[:2] == self._dmd.spec.shape, 6)

    def _start(self) -> None:
        table = self._table
        _require(table and all(entry.depth == 1 for entry in table), 16)
        _require(all(entry.image in self._images for entry in table), 11)
        images, region = cropped(
            np.stack([np.moveaxis(self._images[i], -1, 0) for i in sorted(self._images)])
        )
        planes = np.stack([images[each.image, 2 - each.bit // 8] >> each.bit % 8 & 1 > 0 for each in table])
        planes ^= self._inverted
        durations_s = [entry.exposure_us / 1e6 for entry in table]
        if self._to_show == 0:
            _require(not any(entry.dark_us for entry in table), 16)
            self.running = True
            self._dmd.show(planes, durations_s, region)
            return
        # The emulator plays patterns that are timed alike: a trigger, the planes, a rest.
        size = len(table) // max(1, sum(entry.triggers for entry in table))
        timing = [(entry.triggers, entry.exposure_us, entry.dark_us) for entry in table]
        _require(table[0].triggers and timing == timing[:size] * (self._to_show // size), 16)
        patterns = planes.reshape(-1, size, *region.shape)
        self._dmd.play(patterns, durations_s[:size], region, table[size - 1].dark_us / 1e6)


@contextmanager
def connect(dmd: Any, options: Dlpc900Options) -> Iterator[StandIn]:
    controller = Controller(dmd)

    class Plugged(Dlpc900):
        def _connect(self) -> Controller:
            return controller

    yield StandIn(dmd, options, controller, Plugged)
