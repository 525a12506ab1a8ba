"""Each emulated behaviour against a closed form, on benches of one panel."""

from pathlib import Path

import numpy as np
import pytest
from scipy import constants, special

from hil.benchfile.loading import bench_from_table
from hil.runs.emulation import build_world
from hil_devices.clock import VirtualClock
from hil_devices.contracts import Region
from hil_devices.errors import DeviceError, DeviceTimeoutError, OutOfRangeError

WAVELENGTH_M, PITCH_M, SHAPE = 500e-9, 10e-6, (32, 48)
WHOLE = Region(0, 0, *SHAPE)
FOURIER = {
    "before": {"kind": "gap", "length_m": 0.1},
    "lens": {"focal_length_m": 0.1},
    "after": {"kind": "gap", "length_m": 0.1},
}


class Rig:
    """A lit panel, imaged pixel for pixel on a noiseless camera unless `parts` come between."""

    def __init__(self, kind="slm", parts=None, detector="camera", **changes):
        panel = {"kind": kind, "shape": SHAPE, "pitch_m": PITCH_M} | (
            {"fill_factor": 1.0} if kind == "slm" else {}
        )
        quiet = {"shot_noise": False, "read_noise_e": 0.0, "black_dn": 0.0, "gain_dn_per_e": 1.0}
        camera = {"shape": SHAPE, "pitch_m": PITCH_M, "bits": 16, "well_e": 1e6, "quantum_efficiency": 1.0}
        detectors = {"camera": camera | {"emulator": quiet}, "meter": {"max_power_w": 1.0}}
        devices = {
            "laser": {"max_power_w": 1.0},
            "shutter": {},
            "panel": panel,
            detector: detectors[detector],
        }
        table = {"format": 1, "wavelength_m": WAVELENGTH_M, "devices": devices, "optics": parts or {}}
        overrides = {f"devices.{key.replace('__', '.')}": value for key, value in changes.items()}
        self.clock = VirtualClock()
        self.__dict__ |= build_world(bench_from_table(table, Path(), "rig", overrides), self.clock).devices
        self.laser.set_power(1e-3 if detector == "meter" else self.watts(1000 * np.prod(SHAPE)))
        self.laser.set_emission(True)
        if kind == "slm":
            self.panel.show(np.zeros(SHAPE, np.uint8), WHOLE)
        if detector == "camera":
            self.camera.set_window(Region(0, 0, *self.camera.spec.shape))
        else:
            self.meter.set_wavelength(WAVELENGTH_M)
        self.clock.sleep(1)

    @staticmethod
    def watts(photons_per_ms):
        return float(photons_per_ms * 1e3 * constants.h * constants.c / WAVELENGTH_M)

    def frame(self, exposure_s=1e-3):
        self.camera.set_exposure(exposure_s)
        self.camera.arm()
        self.camera.trigger()
        self.camera.wait(1)
        return self.camera.read(1, 1).pixels[0].astype(float)


def zero_order_rig(**changes):
    """A camera of one pixel on the axis, in the focal plane."""
    rig = Rig(parts=FOURIER, camera__shape=(1, 1), **changes)
    return rig, rig.frame()[0, 0]


def show_half(rig, code):
    rig.panel.show(np.full((32, 24), code, np.uint16), Region(0, 0, 32, 24))


def test_a_lens_gives_the_peak_of_the_fraunhofer_pattern():
    _, peak = zero_order_rig()
    area_m2 = np.prod(SHAPE) * PITCH_M**2
    assert peak == pytest.approx(
        1000 * np.prod(SHAPE) * area_m2 * PITCH_M**2 / (WAVELENGTH_M * 0.1) ** 2, rel=2e-3
    )


@pytest.mark.parametrize(("bits", "design_m"), [(8, 500e-9), (10, 400e-9)])
def test_phase_follows_gamma_stroke_and_wavelength(bits, design_m):
    truth = {"gamma": 1.3, "stroke_rad": 7.0, "stroke_wavelength_m": design_m}
    rig, peak = zero_order_rig(panel__emulator=truth, panel__bits=bits)
    for share in (0.25, 0.5, 0.875):
        show_half(rig, share * 2**bits)
        phase = 7.0 * share**1.3 * design_m / WAVELENGTH_M
        assert rig.frame()[0, 0] / peak == pytest.approx(np.cos(phase / 2) ** 2, abs=1e-3)


def test_the_crystal_waits_for_its_latency_and_then_settles_to_one_percent():
    for wait_s in (0.015, 0.025, 0.032, 0.045):
        rig, peak = zero_order_rig(panel__emulator={"latency_s": 0.02, "settle_s": 0.025})
        rig.laser.set_power(rig.watts(1000 * np.prod(SHAPE)) * 50)
        show_half(rig, 64)
        rig.clock.sleep(wait_s - 10e-6)
        done = 1 - 0.01 ** (max(wait_s - 0.02, 0) / 0.025)
        assert rig.frame(20e-6)[0, 0] / peak == pytest.approx(np.cos(done * np.pi / 4) ** 2, abs=1e-3)


def test_unmodulated_light_and_fill_factor():
    rig, peak = zero_order_rig(panel__emulator={"unmodulated": 0.02}, panel__fill_factor=0.9)
    assert peak / zero_order_rig()[1] == pytest.approx(0.81, rel=1e-3)
    show_half(rig, 128)  # the two halves' modulated light cancels
    assert rig.frame()[0, 0] / peak == pytest.approx(0.02 / (np.sqrt(0.02) + np.sqrt(0.98)) ** 2, rel=0.01)


def test_crosstalk_damps_a_fine_grating():
    rig, peak = zero_order_rig(panel__emulator={"crosstalk_px": 0.4})
    rig.panel.show(np.tile(np.uint8([0, 128]), (32, 24)), WHOLE)
    kept = np.exp(-2 * 0.4**2)  # the discrete Gaussian's response at the Nyquist frequency
    assert rig.frame()[0, 0] / peak == pytest.approx(np.cos(kept * np.pi / 2) ** 2, abs=0.01)


def test_backplane_curvature_lowers_the_focus_as_fresnel_integrals_say():
    _, peak = zero_order_rig(panel__emulator={"backplane_waves": 0.1})
    ends = 2 * np.sqrt(0.1) * np.array([1, 1.5])
    assert peak / zero_order_rig()[1] == pytest.approx(
        np.prod(np.hypot(*special.fresnel(ends)) / ends) ** 2, rel=5e-3
    )


def test_flicker_ripples_the_phase_and_averages_out_over_its_period():
    rig, peak = zero_order_rig(panel__emulator={"flicker_rad": 0.2, "flicker_hz": 10.0})
    show_half(rig, 64)
    phases = 2 * np.arccos(np.sqrt([rig.frame()[0, 0] / peak for _ in range(100)]))
    assert np.ptp(phases) == pytest.approx(0.1, rel=0.03)
    rig.laser.set_power(rig.watts(10 * np.prod(SHAPE)))
    assert rig.frame(0.1)[0, 0] / peak == pytest.approx(0.5, abs=2e-3)


def show_greys(rig):
    planes = np.zeros((3, *SHAPE), bool)
    for grey in range(8):
        planes[:, :, 6 * grey : 6 * grey + 6] = np.array([grey & 1, grey & 2, grey & 4])[:, None, None]
    rig.panel.show(planes, [1e-3, 2e-3, 4e-3], WHOLE)


def test_a_dmd_sums_its_planes_intensities():
    rig = Rig("dmd", FOURIER, camera__shape=(1, 1))
    planes = np.zeros((2, *SHAPE), bool)
    planes[0, :, :24] = planes[1, :, 24:] = True
    rig.panel.show(planes | True, [1e-3, 1e-3], WHOLE)
    full = rig.frame(2e-3)[0, 0]
    rig.panel.show(planes, [1e-3, 1e-3], WHOLE)
    assert rig.frame(2e-3)[0, 0] / full == pytest.approx(
        0.25, abs=1e-3
    )  # √grey as an amplitude would give 0.5


def test_greys_need_whole_periods_and_stand_on_the_contrast():
    rig = Rig("dmd", panel__emulator={"contrast": 100.0})
    show_greys(rig)
    cut = rig.frame(3e-3)[16, 3::6]
    whole = rig.frame(7e-3)[16, 3::6]
    assert np.allclose(whole, 1000 * (np.arange(8) * 0.99 + 0.07), rtol=0.08)
    assert np.allclose(cut[4:], cut[:4], atol=100)  # the last plane was never seen


@pytest.mark.parametrize(
    ("truth", "where"),
    [
        ({}, (5, 9)),
        ({"offset_px": (2.0, -3.0)}, (7, 6)),
        ({"flip": (False, True)}, (5, 38)),
        ({"flip": (True, False), "offset_px": (2.0, 0.0)}, (28, 9)),
    ],
)
def test_a_mirror_lands_where_the_cameras_placement_says(truth, where):
    rig = Rig("dmd", **{f"camera__emulator__{key}": value for key, value in truth.items()})
    rig.panel.show(np.ones((1, 1, 1), bool), [1e-3], Region(5, 9, 1, 1))
    assert np.unravel_index(rig.frame().argmax(), SHAPE) == where


def test_a_turned_camera_sees_a_turned_image():
    rig = Rig("dmd", camera__emulator__rotation_rad=0.2)
    rig.panel.show(np.ones((1, 4, 4), bool), [1e-3], Region(14, 37, 4, 4))
    frame = rig.frame()
    row, column = (np.average(index, weights=frame) for index in np.indices(SHAPE))
    assert (row - 15.5, column - 23.5) == pytest.approx((-15 * np.sin(0.2), 15 * np.cos(0.2)), abs=0.1)


def test_windows_crop_and_binning_sums():
    rig = Rig("dmd")
    show_greys(rig)
    whole = rig.frame(7e-3)
    rig.camera.set_window(Region(2, 4, 10, 16), 2)
    assert np.allclose(rig.frame(7e-3), whole[4:24, 8:40].reshape(10, 2, 16, 2).sum(axis=(1, 3)), atol=3)


def test_a_full_queue_drops_frames_and_the_counter_shows_it():
    rig = Rig(camera__emulator__queue_frames=2)
    rig.camera.arm()
    for trigger in range(4):
        rig.camera.trigger()
        rig.camera.wait(1)
        if trigger == 2:
            assert rig.camera.read(1, 1).counters.tolist() == [0]
    assert rig.camera.read(2, 1).counters.tolist() == [1, 3]
    with pytest.raises(DeviceTimeoutError):
        rig.camera.read(1, 1)


@pytest.mark.parametrize(
    ("parts", "share"),
    [
        ({"polariser": {"angle_rad": 0.5}}, np.cos(0.5) ** 2),
        ({"wave-plate": {"retardance_waves": 0.5, "angle_rad": 0.3}, "polariser": {}}, np.cos(0.6) ** 2),
        (
            {
                "wave-plate": {"retardance_waves": 0.25, "angle_rad": np.pi / 4},
                "polariser": {"angle_rad": 1.0},
            },
            0.5,
        ),
        ({"attenuator": {"transmission": 0.1}, "splitter": {"transmission": 0.3}}, 0.03),
    ],
)
def test_the_meter_sees_what_jones_calculus_says(parts, share):
    assert Rig(parts=parts, detector="meter").meter.read_power() == pytest.approx(1e-3 * share, rel=1e-4)


def test_the_meter_has_an_offset_a_range_and_a_wavelength():
    rig = Rig(detector="meter", meter__emulator={"dark_w": 1e-5})
    rig.shutter.set_open(False)
    assert rig.meter.read_power() == pytest.approx(1e-5)
    rig.meter.zero()
    rig.shutter.set_open(True)
    rig.meter.set_wavelength(2 * WAVELENGTH_M)
    assert rig.meter.read_power() == pytest.approx(0.5e-3, rel=1e-4)
    assert rig.meter.set_range(2e-5) == pytest.approx(1e-4)
    with pytest.raises(DeviceError, match="range"):
        rig.meter.read_power()


def test_the_laser_warms_up_and_is_noisy():
    rig = Rig(detector="meter", laser__emulator={"warm_up_s": 2.0, "noise": 0.005}, meter__sample_s=1e-4)
    assert rig.meter.read_power() == pytest.approx(0.9e-3, rel=0.02)
    readings = [rig.clock.sleep(10.37) or rig.meter.read_power() for _ in range(300)]
    assert np.std(readings) / np.mean(readings) == pytest.approx(0.005, rel=0.15)


def test_requests_out_of_range_name_the_device_the_value_and_the_limit():
    with pytest.raises(OutOfRangeError, match="camera: exposure_s = 20 is outside 2e-05 to 10"):
        Rig().camera.set_exposure(20)
    with pytest.raises(DeviceError, match="interlock"):
        Rig(laser__emulator={"interlock_open": True})
