"""The text protocols of a Thorlabs PM100, a Cobolt 04-01 and a shutter. Each starts dirty."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from hil_devices.drivers.options import ManualLaserOptions, ShutterOptions, VisaOptions
from hil_devices.errors import DeviceError, HilError
from hil_devices.kinds.laser import Laser
from hil_devices.kinds.meter import PowerMeter
from hil_devices.kinds.shutter import Shutter
from hil_sim.emulation.wire.server import HOST, serve_lines
from hil_sim.emulation.wire.stand_in import StandIn


class Pm100Instrument:
    def __init__(self, meter: PowerMeter) -> None:
        self._meter = meter
        self._errors: deque[str] = deque(['-113,"Undefined header"'])
        self._settings: dict[str, Any] = {
            "SENS:POW:UNIT": "DBM",
            "SENS:POW:REF:STAT": 1,
            "SENS:CORR:LOSS:INP:MAGN": 3,
            "SENS:POW:RANG:AUTO": 0,
            "SENS:POW:RANG:UPP": meter.spec.max_power_w,
            "SENS:CORR:WAV": 633,
            "SENS:AVER:COUN": 1,
            "SENS:CORR:COLL:ZERO:STAT": 0,
        }
        self._setters: dict[str, Callable[[str], Any]] = {
            "SENS:POW:UNIT": str,
            "SENS:POW:REF:STAT": int,
            "SENS:CORR:LOSS:INP:MAGN": float,
            "SENS:POW:RANG:AUTO": self._set_automatic,
            "SENS:POW:RANG:UPP": lambda text: meter.set_range(float(text)),
            "SENS:CORR:WAV": lambda text: meter.set_wavelength(float(text) / 1e9) * 1e9,
            "SENS:AVER:COUN": lambda text: meter.set_averaging(int(text)),
        }
        self._commands: dict[str, Callable[[], str | None]] = {
            "*IDN?": lambda: "Thorlabs,PM100D,P0000000,stand-in",
            "SYST:SENS:IDN?": lambda: "S120C,000000000,01-JAN-2000,1,18,289",
            "*CLS": self._errors.clear,
            "SYST:ERR?": lambda: self._errors.popleft() if self._errors else '+0,"No error"',
            "CONF:POW": lambda: None,
            "SENS:CORR:COLL:ZERO:INIT": meter.zero,
            "READ?": self._read,
        }

    def answer(self, line: str) -> str | None:
        replies = [self._obey(command) for command in line.split(";")]
        return ";".join(filter(None, replies)) or None

    def _obey(self, command: str) -> str | None:
        header, _, argument = command.strip().upper().partition(" ")
        try:
            if header in self._commands:
                return self._commands[header]()
            if header.endswith("?"):
                value = self._settings[header[:-1]]
                return f"{value:.8E}" if isinstance(value, float) else str(value)
            self._settings[header] = self._setters[header](argument)
        except KeyError:
            self._errors.append('-113,"Undefined header"')
        except (HilError, ValueError):
            self._errors.append('-222,"Data out of range"')
        return None

    def _set_automatic(self, text: str) -> int:
        self._meter.set_range(None if int(text) else self._settings["SENS:POW:RANG:UPP"])
        return int(text)

    def _read(self) -> str:
        try:
            power_w = self._meter.read_power()
        except DeviceError:
            return "9.90000000E+37"
        return f"{power_w * 10 ** (self._settings['SENS:CORR:LOSS:INP:MAGN'] / 10):.8E}"


class CoboltInstrument:
    def __init__(self, laser: Laser) -> None:
        self._laser = laser
        self.setpoint_w = 0.0
        self.emitting = True
        self.fault = 0

    def answer(self, line: str) -> str:
        match line.split():
            case ["sn?"]:
                return "12345"
            case ["gfv?"]:
                return "stand-in"
            case ["p?"]:
                return f"{self.setpoint_w:.6f}"
            case ["pa?"]:
                return f"{self._laser.read_power():.9f}"
            case ["l?"]:
                return str(int(self.emitting))
            case ["ilk?"]:
                return str(int(self.fault == 3))
            case ["f?"]:
                return str(self.fault)
            case ["cp"]:
                pass
            case ["p", watts]:
                try:
                    self.setpoint_w = self._laser.set_power(float(watts))
                except (HilError, ValueError):
                    return "Syntax error: illegal parameter"
            case ["@cob1" | "l0" as command]:
                try:
                    self.emitting = self._laser.set_emission(command == "@cob1")
                except DeviceError:
                    self.fault = 3
            case _:
                return "Syntax error: illegal command"
        return "OK"


class ShutterInstrument:
    def __init__(self, move: Callable[[bool], bool], options: ShutterOptions) -> None:
        self._move, self._options = move, options
        self.is_open = True

    def answer(self, line: str) -> str | None:
        options = self._options
        if line == options.query:
            return options.open_reply if self.is_open else options.closed_reply
        if line not in (options.open, options.close):
            return None
        self.is_open = self._move(line == options.open)
        return options.acknowledgement


@contextmanager
def _connect(device: Any, options: VisaOptions, instrument: Any, *ends: str) -> Iterator[StandIn]:
    with serve_lines(lambda line: instrument.answer(line), *ends) as port:
        address = {"resource": f"TCPIP::{HOST}::{port}::SOCKET", "library": "@py"}
        yield StandIn(device, options.model_copy(update=address), instrument)


def connect_meter(meter: PowerMeter, options: VisaOptions) -> AbstractContextManager[StandIn]:
    return _connect(meter, options, Pm100Instrument(meter), "\n", "\n")


def connect_laser(laser: Laser, options: VisaOptions) -> AbstractContextManager[StandIn]:
    return _connect(laser, options, CoboltInstrument(laser), "\r", "\r\n")


def connect_shutter(shutter: Shutter, options: ShutterOptions) -> AbstractContextManager[StandIn]:
    return _connect_blade(shutter, options, shutter.set_open)


def connect_manual_laser(laser: Laser, options: ManualLaserOptions) -> AbstractContextManager[StandIn]:
    laser.set_power(options.power_w)
    return _connect_blade(laser, options, laser.set_emission)


def _connect_blade(
    device: Any, options: ShutterOptions, move: Callable[[bool], bool]
) -> AbstractContextManager[StandIn]:
    if options.query is None and options.acknowledgement is None:
        # With no reply to wait for, a busy processor could let an exposure overtake the blade.
        options = options.model_copy(update={"acknowledgement": "OK"})
    ends = options.termination, options.termination
    return _connect(device, options, ShutterInstrument(move, options), *ends)
