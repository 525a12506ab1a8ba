import os
import threading
from contextlib import suppress

import pytest

from hil_devices.clock import WallClock
from hil_devices.drivers.registry import open_driver
from hil_devices.errors import DeviceError, DeviceTimeoutError, OutOfRangeError
from hil_devices.kinds.shipped import check_conformance

pytestmark = pytest.mark.wire


def intercept(connected, command, instead):
    """Have `instead(answer, line)` answer the lines that start with `command`."""
    answer = connected.instrument.answer
    connected.instrument.answer = lambda line: (
        instead(answer, line) if line.startswith(command) else answer(line)
    )


def time_out(device, connected, command, call):
    """Hold back the reply to `command` until `call` has given up on it. Returns what releases it."""
    released = threading.Event()
    intercept(connected, command, lambda answer, line: (released.wait(30), answer(line))[1])
    device._link._timeout_s = 0.05
    with pytest.raises(DeviceTimeoutError):
        call()
    device._link._timeout_s = 30
    return released.set


def lit_meter(emulator, power_w):
    meter = emulator("meter")
    meter.world.devices["laser"].set_power(power_w)
    meter.world.devices["laser"].set_emission(True)
    return meter


def test_the_meter_reads_watts_whatever_it_was_left_at(emulator, connect, drive):
    sensor = lit_meter(emulator, 1e-3)
    meter = drive(connect(sensor, "pm100"))
    meter.set_wavelength(532e-9)
    assert meter.read_power() == pytest.approx(sensor.read_power(), rel=1e-6)
    assert sensor.read_power() > 1e-4


@pytest.mark.parametrize("late", ["READ?", "*CLS;*IDN?"])
def test_a_late_reply_never_answers_the_meters_next_query(emulator, connect, drive, late):
    connected = connect(lit_meter(emulator, 1e-3), "pm100")
    meter = drive(connected)
    time_out(meter, connected, late, meter.read_power if late == "READ?" else meter.identify)()
    assert meter.read_power() == pytest.approx(connected.device.read_power(), rel=1e-6)
    assert meter.set_averaging(7) == 7


def test_the_laser_is_switched_off_behind_a_late_reply(emulator, connect, drive):
    connected = connect(emulator("laser"), "cobolt")
    laser = drive(connected)
    laser.set_power(0.02)
    laser.set_emission(True)
    time_out(laser, connected, "pa?", laser.read_power)()
    assert laser.set_emission(False) is False
    assert not connected.device.emitting
    assert laser.set_power(0.01) == 0.01


def test_a_shutter_that_missed_a_reply_refuses_queries_but_closes(emulator, connect):
    connected = connect(emulator("shutter"), "shutter")
    shutter, closed = connected.open(WallClock()), threading.Event()
    intercept(connected, "CLOSE", lambda answer, line: (answer(line), closed.set())[0])
    time_out(shutter, connected, "STATE?", lambda: shutter.set_open(True))()
    with pytest.raises(DeviceError, match="reopen the bench"):
        shutter.close()
    assert closed.wait(30)
    assert not connected.device.is_open


def test_over_range_never_becomes_a_number(emulator, connect, drive):
    meter = drive(connect(lit_meter(emulator, 1e-2), "pm100"))
    meter.set_range(1e-6)
    with pytest.raises(DeviceError, match="over range"):
        meter.read_power()
    meter.set_range(None)
    assert 0 < meter.read_power() < 1e-2


@pytest.mark.parametrize("reply", ["INF", "NAN", "", "-9.9E37", "9.91E37", "0.05", "Syntax error"])
def test_no_other_junk_becomes_a_number(emulator, connect, drive, reply):
    connected = connect(emulator("meter"), "pm100")
    meter = drive(connected)
    intercept(connected, "READ?", lambda answer, line: reply)
    with pytest.raises(DeviceError):
        meter.read_power()


@pytest.mark.parametrize(
    ("kind", "driver", "command", "reply", "call"),
    [
        ("meter", "pm100", "SENS:CORR:WAV ", None, lambda meter: meter.set_wavelength(532e-9)),
        ("meter", "pm100", "SENS:AVER:COUN ", None, lambda meter: meter.set_averaging(10)),
        ("meter", "pm100", "SENS:POW:RANG:AUTO ", None, lambda meter: meter.set_range(1e-3)),
        ("laser", "cobolt", "p ", "OK", lambda laser: laser.set_power(0.01)),
        ("shutter", "shutter", "OPEN", None, lambda shutter: shutter.set_open(True)),
    ],
)
def test_an_ignored_setting_is_caught(emulator, connect, drive, kind, driver, command, reply, call):
    connected = connect(emulator(kind), driver)
    device = drive(connected)
    intercept(connected, command, lambda answer, line: reply)
    with pytest.raises(DeviceError, match=r"ignored|instead of"):
        call(device)


def test_an_open_interlock_is_named(emulator, connect, drive):
    laser = drive(connect(emulator("laser", {"interlock_open": True}), "cobolt"))
    with pytest.raises(DeviceError, match="interlock is open"):
        laser.set_emission(True)


def test_a_laser_found_emitting_is_darkened_on_opening(emulator, connect, drive):
    source = emulator("laser")
    source.set_emission(True)
    drive(connect(source, "cobolt"))
    assert not source.emitting


def test_a_laser_set_by_hand_gives_light_only_through_its_shutter_and_at_one_power(emulator, connect, drive):
    source = emulator("laser")
    laser = drive(connect(source, "manual"))
    with pytest.raises(OutOfRangeError, match=r"by hand to 0.01 W"):
        laser.set_power(0.005)
    laser.set_emission(True)
    assert source.read_power() == pytest.approx(0.01)
    laser.close()
    assert not source.emitting


def test_the_wrong_instrument_is_reported_with_advice(emulator, connect):
    connected = connect(emulator("meter"), "pm100")
    intercept(connected, "*CLS;*IDN?", lambda answer, line: "Acme,Voltmeter")
    options = connected.options.model_copy(update={"timeout_s": 1.0})
    with pytest.raises(DeviceTimeoutError, match=r"other than 'Acme,Voltmeter'.*Driver Switcher"):
        open_driver("meter", connected.device.spec, options, WallClock())


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_the_laser_conforms_on_a_serial_port(emulator, connect, drive):
    connected = connect(emulator("laser"), "cobolt")
    far_end, port = os.openpty()

    def relay():
        pending = ""
        with suppress(OSError):
            while data := os.read(far_end, 256):
                *lines, pending = (pending + data.decode()).split("\r")
                os.write(
                    far_end, "".join(f"{connected.instrument.answer(line)}\r\n" for line in lines).encode()
                )

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    check_conformance(drive(connected, resource=f"ASRL{os.ttyname(port)}::INSTR"), emit_w=1e-3)
    os.close(port)
    thread.join(30)
    os.close(far_end)
