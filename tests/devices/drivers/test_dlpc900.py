"""The byte strings are the examples in TI's DLPC900 programmer's guide (DLPU018J), unless said otherwise."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil_devices.contracts import Region
from hil_devices.drivers.dlpc900_image import encode_image
from hil_devices.errors import DeviceError, DeviceTimeoutError

pytestmark = pytest.mark.wire

PLANE, REGION = np.ones((1, 2, 3), bool), Region(0, 0, 2, 3)


@pytest.fixture(scope="module")
def protocol(skip_if_unavailable):
    with skip_if_unavailable():
        from hil_sim.emulation.wire import dlpc900

    return dlpc900


def test_the_stand_in_reads_tis_entries(protocol):
    red = protocol.Entry.parse(bytes.fromhex("00 00 C8 00 00 11 00 00 00 00 00 00"))
    green = protocol.Entry.parse(bytes.fromhex("01 00 90 01 00 23 00 00 00 00 00 08"))
    assert red == (0, 200, 1, 0b001, 0, True, 0, 0)
    assert green == (1, 400, 2, 0b010, 0, True, 0, 1)


def test_the_driver_sends_tis_bytes_in_tis_order(emulator, connect, drive):
    connected = connect(emulator("dmd"), "dlpc900")
    sent, obey = [], connected.instrument.obey
    connected.instrument.obey = lambda command, data: (
        sent.append((command, data.hex(" "))),
        obey(command, data),
    )
    drive(connected).show(np.concatenate([PLANE, PLANE]), [200e-6, 400e-6], REGION)
    assert (0x1A1B, "03") in sent
    commands = [command for command, _ in sent[-7:]]
    assert commands == [0x1A24, 0x1A34, 0x1A34, 0x1A31, 0x1A2A, 0x1A2B, 0x1A24]
    assert sent[-6][1] == "00 00 c8 00 00 11 00 00 00 00 00 00"
    assert sent[-4][1] == "02 00 00 00 00 00"
    assert sent[-1][1] == "02"


def test_an_image_worked_out_from_the_table_of_control_bytes(protocol):
    row = [0x010203] * 130 + [0x0A0B0C, 0x0D0E0F]
    data = bytes.fromhex("8201 010203  00 02 0a0b0c 0d0e0f  0000  0001 8401  0000  000100")
    header = b"Spld" + bytes.fromhex("8400 0200 18000000 ffffffffffffffff 00000000 00 02 01") + bytes(21)
    assert encode_image(np.array([row, row], np.uint32)) == header + data
    assert protocol.decode_image(header + data)[1, 129:131].tolist() == [[1, 2, 3], [10, 11, 12]]


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([1, 1, 2, 3, 4, 5, 127, 128, 129])), min_size=2))
def test_any_runs_survive_compression(protocol, runs):
    values, lengths = zip(*runs, strict=True)
    row = np.repeat(np.array([0, 1, 0x800000, 0x123456], np.uint32)[list(values)], lengths)
    words = np.stack([row, row, row[::-1]])
    np.testing.assert_array_equal(protocol.decode_image(encode_image(words)) @ [65536, 256, 1], words)


def test_the_controllers_error_is_reported(emulator, connect, drive):
    panel = emulator("dmd")
    dmd = drive(connect(panel, "dlpc900"))
    panel.spec = panel.spec.model_copy(update={"min_plane_s": 1e-3})
    with pytest.raises(
        DeviceError, match="DEFINE_ENTRY with error 14: Pattern exposure time is out of range"
    ):
        dmd.show(PLANE, [200e-6], REGION)


def test_a_late_reply_does_not_answer_the_next_command(emulator, connect, drive):
    connected = connect(emulator("dmd"), "dlpc900")
    dmd = drive(connected)
    connected.instrument.read = lambda size, timeout_ms: []
    with pytest.raises(DeviceTimeoutError):
        dmd.show(PLANE, [200e-6], REGION)
    del connected.instrument.read
    assert connected.instrument.replies
    assert dmd.identify() == "TI DLPC900, firmware stand-in"
