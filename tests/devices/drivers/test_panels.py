"""What reaches a panel through its driver is, integer for integer, what its emulator would be given."""

import time

import numpy as np
import pytest

from hil_devices.clock import WallClock
from hil_devices.codecs import grey_to_planes
from hil_devices.contracts import Region
from hil_devices.drivers.registry import open_driver, parse_driver
from hil_devices.errors import DeviceError, InputError, OutOfRangeError
from hil_devices.kinds.slm import SlmSpec

pytestmark = pytest.mark.wire

REGIONS = [Region(0, 0, 48, 300), Region(3, 5, 37, 131), Region(47, 299, 1, 1), Region(1, 1, 46, 298)]
COUNTS = [1, 23, 24, 25, 49]


def on_panel(pattern, region):
    panel = np.zeros((*pattern.shape[:-2], 48, 300), np.int64)
    panel[..., *region.slices] = pattern
    return panel


def record(device, method):
    calls, original = [], getattr(device, method)
    setattr(device, method, lambda *arguments: (calls.append(arguments), original(*arguments))[1])
    return calls


def noise(*shape):
    return np.random.default_rng(shape).random(shape) < 0.5


@pytest.mark.parametrize(
    ("driver", "bits"), [("display", 8), ("display", 10), ("slmsuite", 8), ("slmsuite", 12), ("slmsuite", 16)]
)
def test_every_slm_level_arrives(emulator, connect, drive, driver, bits):
    panel = emulator("slm", bits=bits)
    slm = drive(connect(panel, driver))
    for region in REGIONS:
        levels = np.random.default_rng(0).permutation(2**bits).astype(np.uint16)
        codes = np.resize(levels, region.shape)
        slm.show(codes, region)
        np.testing.assert_array_equal(on_panel(*panel.received), on_panel(codes, region))


def test_video_colours_follow_the_panels_layouts(emulator, connect, drive):
    for bits, code, red_green_blue in [(8, 0x5A, [0x5A] * 3), (10, 0b101_011_1001, [0xA0, 0x60, 0x90])]:
        connected = connect(emulator("slm", bits=bits), "display")
        drive(connected).show(np.array([[code]], np.uint16), Region(2, 3, 1, 1))
        assert connected.instrument.pixels[2, 3, ::-1].tolist() == red_green_blue


def test_a_video_port_refuses_a_depth_whose_layout_is_unknown(emulator, connect, drive):
    with pytest.raises(InputError, match="8 or 10 bits, not 12"):
        drive(connect(emulator("slm", bits=12), "display"))


def test_two_video_panels_at_once(emulator, connect, drive):
    panels = [emulator("slm"), emulator("slm")]
    connections = [connect(panel, "display") for panel in panels]
    for level, slm in enumerate([drive(connected) for connected in connections], start=1):
        slm.show(np.full((48, 300), level, np.uint8), REGIONS[0])
    time.sleep(0.25)  # long enough for each window to serve its events
    assert [np.unique(connected.instrument.pixels).tolist() for connected in connections] == [[1], [2]]


@pytest.mark.parametrize(
    ("screen", "shape", "complaint"),
    [
        ("HDMI-9", (48, 300), r"no screen is called HDMI-9; .* screen \(300x48\)"),
        ("screen", (60, 375), "scaled"),
    ],
)
def test_a_wrong_or_scaled_screen_is_refused(emulator, connect, screen, shape, complaint):
    options = connect(emulator("slm"), "display").options.model_copy(update={"screen": screen})
    with pytest.raises(DeviceError, match=complaint):
        open_driver("slm", SlmSpec(shape=shape, pitch_m=8e-6), options, WallClock())


def test_slmsuite_opens_its_own_simulated_slm(emulator, connect):
    connect(emulator("slm"), "slmsuite")
    table = {"name": "slmsuite", "device": "simulated.SimulatedSLM", "arguments": {"resolution": [300, 48]}}
    slm = open_driver("slm", SlmSpec(shape=(48, 300), pitch_m=8e-6), parse_driver("slm", table), WallClock())
    assert "SimulatedSLM" in slm.identify()
    slm.close()
    with pytest.raises(DeviceError, match="has 48 rows and 300 columns"):
        open_driver("slm", SlmSpec(shape=(300, 48), pitch_m=8e-6), parse_driver("slm", table), WallClock())


@pytest.mark.parametrize("driver", ["dlpc900", "vialux", "display"])
def test_every_plane_arrives(emulator, connect, drive, driver):
    panel = emulator("dmd")
    shown = record(panel, "show")
    dmd = drive(connect(panel, driver, **({"encoding": "planes"} if driver == "display" else {})))
    for count in COUNTS:
        for region in REGIONS[:2]:
            planes = noise(count, *region.shape)
            if driver == "display" and count > 24:
                with pytest.raises(OutOfRangeError, match="24 equal slots"):
                    dmd.show(planes, [200e-6] * count, region)
                continue
            applied_s = dmd.show(planes, [200e-6] * count, region)
            arrived, durations_s, where = shown[-1]
            np.testing.assert_array_equal(on_panel(arrived[:count], where), on_panel(planes, region))
            assert not arrived[count:].any()
            assert durations_s[:count] == pytest.approx([durations_s[0]] * count)
            assert sum(applied_s) == pytest.approx(sum(durations_s))


@pytest.mark.parametrize("driver", ["dlpc900", "vialux", "display"])
def test_every_grey_arrives(emulator, connect, drive, driver):
    panel = emulator("dmd", min_plane_s=50e-6)
    shown = record(panel, "show")
    dmd, region = drive(connect(panel, driver)), REGIONS[1]
    for depth in range(1, 9):
        planes = grey_to_planes(np.resize(np.arange(2**depth), region.shape), 2**depth)
        applied_s = dmd.show(planes, 200e-6 * 2 ** np.arange(depth), region)
        arrived, durations_s, where = shown[-1]
        np.testing.assert_array_equal(on_panel(arrived[:depth], where), on_panel(planes, region))
        assert np.divide(durations_s[:depth], durations_s[0]) == pytest.approx(2 ** np.arange(depth))
        assert sum(applied_s) == pytest.approx(1 / 60 if driver == "display" else 200e-6 * (2**depth - 1))
        assert sum(applied_s) == pytest.approx(sum(durations_s))


@pytest.mark.parametrize("driver", ["dlpc900", "vialux"])
def test_a_sequence_keeps_its_order_and_pulses_once_a_pattern(emulator, connect, drive, driver):
    panel = emulator("dmd")
    played, pulses = record(panel, "play"), record(panel.world, "pulse")
    dmd, region = drive(connect(panel, driver)), REGIONS[1]
    for count, depth in [(count, 1) for count in COUNTS] + [(7, 4)]:
        pulses.clear()
        patterns, asked_s = noise(count, depth, *region.shape), (110e-6 * 2 ** np.arange(depth)).tolist()
        dmd.play(patterns, asked_s, region, 300e-6)
        arrived, durations_s, where, rest_s = played[-1]
        np.testing.assert_array_equal(on_panel(arrived, where), on_panel(patterns, region))
        assert [*durations_s, rest_s] == pytest.approx([*asked_s, 300e-6])
        assert len(pulses) == count


def test_vialux_frees_its_memory_and_reports_the_librarys_errors(emulator, connect, drive):
    connected = connect(emulator("dmd"), "vialux")
    dmd, region = drive(connected), REGIONS[2]
    for _ in range(3):
        dmd.show(noise(200, 1, 1), [200e-6] * 200, region)
    with pytest.raises(OutOfRangeError, match="binary schedule"):
        dmd.play(noise(2, 3, 1, 1), [200e-6] * 3, region, 1e-3)
    with pytest.raises(DeviceError, match="dmd: The specified ALP device is already allocated"):
        drive(connected)
    dmd.close()
    assert not connected.instrument.allocated
