import threading

import cv2
import numpy as np
import pytest

from hil_devices.clock import WallClock
from hil_devices.contracts import Region
from hil_devices.drivers.registry import open_driver, parse_driver
from hil_devices.errors import DeviceError, DeviceTimeoutError
from hil_devices.kinds.camera import CameraSpec
from hil_devices.kinds.shipped import check_conformance

pytestmark = pytest.mark.wire

DRIVERS = ["basler", "micromanager", "uvc", "slmsuite"]


def snap(camera):
    camera.trigger()
    camera.wait(30)
    return camera.read(1, 30).pixels[0]


def scene(seed, bits=12):
    return np.resize(np.random.default_rng(seed).permutation(2**bits), (64, 80)).astype(np.uint16)


@pytest.mark.parametrize("bits", [8, 12])
@pytest.mark.parametrize("driver", DRIVERS)
def test_fresh_frames_pass_unchanged(scripted_camera, connect, drive, driver, bits):
    sensor = scripted_camera(bits=bits)
    camera = drive(connect(sensor, driver))
    for window in (Region(0, 0, 64, 80), Region(3, 5, 31, 17)):
        camera.set_window(window)
        camera.arm()
        for seed in range(3):
            sensor.scene = scene(seed, bits)
            np.testing.assert_array_equal(snap(camera), sensor.scene[window.slices])


@pytest.mark.parametrize("binning", [2, 5])
@pytest.mark.parametrize("driver", DRIVERS)
def test_binning_sums(scripted_camera, connect, drive, driver, binning):
    sensor = scripted_camera()
    sensor.scene = scene(0, 7)
    camera = drive(connect(sensor, driver))
    camera.set_window(Region(1, 2, 3, 5), binning)
    camera.arm()
    pixels = snap(camera)
    assert pixels.shape == (3, 5)
    assert pixels[2, 4] == sensor.scene[3 * binning : 4 * binning, 6 * binning : 7 * binning].sum()


@pytest.mark.parametrize("driver", ["basler", "micromanager"])
def test_a_cable_triggers_frames(scripted_camera, connect, drive, driver):
    sensor = scripted_camera()
    camera = drive(connect(sensor, driver))
    camera.arm(external=True)
    for seed in range(5):
        sensor.scene = scene(seed)
        sensor.world.pulse()
        sensor.wait(1)
    frames = camera.read(5, 30)
    np.testing.assert_array_equal(frames.pixels, [scene(seed) for seed in range(5)])
    assert frames.counters.tolist() == [0, 1, 2, 3, 4]
    camera.arm()
    np.testing.assert_array_equal(snap(camera), scene(4))


def test_a_trigger_returns_while_the_camera_exposes_and_a_hang_times_out(scripted_camera, connect, drive):
    sensor, over = scripted_camera(), threading.Event()
    camera = drive(connect(sensor, "uvc"))
    wait = sensor.wait
    sensor.wait = lambda timeout_s: (over.wait(30), wait(timeout_s))
    camera.arm()
    camera.trigger()
    with pytest.raises(DeviceTimeoutError, match="camera: no answer"):
        camera.wait(0.01)
    over.set()
    assert len(camera.read(1, 30)) == 1


def test_an_undrained_queue_would_give_a_stale_frame(scripted_camera, connect, drive):
    sensor = scripted_camera()
    camera = drive(connect(sensor, "uvc", queue_frames=0))
    camera.arm()
    snap(camera)
    sensor.scene = scene(1)
    assert not snap(camera).any()


@pytest.mark.parametrize("driver", DRIVERS)
def test_an_ignored_exposure_is_caught(scripted_camera, connect, drive, driver):
    sensor = scripted_camera()
    camera = drive(connect(sensor, driver))
    sensor.set_exposure = lambda exposure_s: 0.033
    with pytest.raises(DeviceError, match=r"ignored exposure_s = 0.002: it reads back as 0.033"):
        camera.set_exposure(2e-3)


def test_left_aligned_pixels_are_refused_until_their_padding_is_given(scripted_camera, connect, drive):
    sensor = scripted_camera()
    sensor.scene = scene(0) << 4
    connected = connect(sensor, "micromanager")
    camera = drive(connected)
    camera.arm()
    with pytest.raises(DeviceError, match="padding_bits"):
        snap(camera)
    camera = drive(connected, padding_bits=4)
    camera.arm()
    np.testing.assert_array_equal(snap(camera), scene(0))


def test_a_failed_pylon_grab_leaves_a_gap_in_the_counters(scripted_camera, connect, drive):
    camera = drive(connect(scripted_camera(), "basler"))
    camera.arm()
    snap(camera)
    camera._camera.ForceFailedBufferCount.Value = 1
    camera._camera.ForceFailedBuffer.Execute()
    camera.trigger()
    camera.trigger()
    assert camera.read(1, 30).counters.tolist() == [2]


def test_pylons_emulator_stretches_to_a_wide_sensor(scripted_camera, connect, drive):
    sensor, window = scripted_camera(shape=(8, 5472)), Region(1, 5401, 7, 71)
    sensor.scene = np.resize(scene(0), (8, 5472))
    camera = drive(connect(sensor, "basler"))
    camera.set_window(window)
    camera.arm()
    np.testing.assert_array_equal(snap(camera), sensor.scene[window.slices])


def test_a_wrong_serial_number_lists_the_cameras_found(scripted_camera, connect, drive):
    with pytest.raises(DeviceError, match=r"serial number 7 \(found: 0815-0000"):
        drive(connect(scripted_camera(), "basler"), serial="7")


def test_micro_managers_demo_adapter_conforms(skip_if_unavailable):
    with skip_if_unavailable():
        from mm_test_adapters import device_adapter_path

    table = {"name": "micromanager", "adapter": "DemoCamera", "device": "DCam"}
    table |= {"folder": str(device_adapter_path()), "properties": {"PixelType": "16bit", "BitDepth": 12}}
    spec = CameraSpec(shape=(512, 512), pitch_m=6e-6)
    check_conformance(open_driver("camera", spec, parse_driver("camera", table), WallClock()))


def test_opencv_reads_an_image_sequence_exactly(tmp_path):
    for seed in range(3):
        cv2.imwrite(str(tmp_path / f"{seed:02d}.png"), scene(seed))
    options = parse_driver("camera", {"name": "uvc", "source": str(tmp_path / "%02d.png")})
    camera = open_driver("camera", CameraSpec(shape=(64, 80), pitch_m=6e-6), options, WallClock())
    camera.arm()
    np.testing.assert_array_equal([snap(camera) for _ in range(3)], [scene(seed) for seed in range(3)])
    with pytest.raises(DeviceError, match="sent no frame"):
        snap(camera)
    with pytest.raises(DeviceError, match="refused exposure_s"):
        camera.set_exposure(1e-3)
    camera.close()
