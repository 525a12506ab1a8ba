"""slmsuite's own code, on `hil.slmsuite`'s SLM and camera."""

import os

import numpy as np
import pytest

import hil
from hil_sim.emulation.oracle import true_power_w

if not os.environ.get("CI"):
    pytest.importorskip("slmsuite")

from hil.slmsuite import Camera, Slm

pytestmark = pytest.mark.filterwarnings("ignore:cupy is not installed", "ignore::RuntimeWarning:slmsuite")


@pytest.fixture
def bench():
    with hil.open_bench("farfield-small") as bench:
        yield bench


def shown(bench):
    return bench.state.patterns()["slm"]


def test_both_pass_the_device_tests_of_slmsuite(bench):
    assert Slm(bench).test()
    assert Camera(bench).test()
    assert Camera(bench).get_image_hdr(2).shape == bench.camera.spec.shape  # `test` forgives a failure here


def test_making_them_takes_no_frame(bench):
    Slm(bench), Camera(bench)
    assert hil.emulators_of(bench)["camera"].exposures == 0


@pytest.mark.parametrize("bits", [8, 10])
def test_codes_fall_as_the_phase_rises(bits):
    with hil.open_bench(hil.load_bench("farfield-small", {"devices.slm.bits": bits})) as bench:
        region = hil.Region(3, 5, 2, 4)
        Slm(bench, region).set_phase(np.tile([0, 0.5, 1, 1.5], (2, 1)) * np.pi)
        assert shown(bench).region == region
        assert (shown(bench).codes == np.array([4, 3, 2, 1]) * 2**bits // 4 - 1).all()


def test_with_our_gamma_table_its_phase_is_the_negative_of_ours(bench):
    bench.gamma["slm"] = hil.GammaTable(2 * np.pi * (np.arange(256) / 256) ** 1.3)
    phase = np.random.default_rng(0).uniform(0, 2 * np.pi, bench.slm.spec.shape)
    ours = bench.phase_pattern(-phase).codes
    for bench_gamma, least, most in [(True, 0.99, 1), (False, 0, 0.1)]:
        Slm(bench, bench_gamma=bench_gamma).set_phase(phase)
        assert least <= np.mean(shown(bench).codes == ours) <= most


def test_a_region_off_the_panel_is_refused(bench):
    with pytest.raises(hil.OutOfRangeError, match="slm"):
        Slm(bench, hil.Region(100, 0, 100, 100))


def test_frames_are_raw_counts_of_the_benchs_window(bench):
    camera = Camera(bench)
    camera.set_woi((20, 60, 10, 40))
    assert bench.view().region == hil.Region(10, 20, 40, 60)
    camera.set_binning(2)
    assert (bench.view().region, bench.view().binning) == (hil.Region(5, 10, 20, 30), 2)
    assert camera.set_exposure(1e-4) == bench.view().exposure_s < 2e-4
    frame = camera.get_image()
    assert (frame.dtype, frame.shape) == (np.uint16, (20, 30))
    assert frame.mean() == pytest.approx(bench.dark().mean(), abs=1)
    assert frame.mean() > 4  # the black level
    with pytest.raises(hil.InputError, match="squares"):
        camera.set_binning((1, 2))


def test_its_calibration_and_feedback_place_and_level_spots(bench):
    from slmsuite.hardware.cameraslms import FourierSLM
    from slmsuite.holography.algorithms import SpotHologram

    np.random.seed(0)  # noqa: NPY002  # slmsuite draws its starting phases from this generator
    pair = FourierSLM(Camera(bench), Slm(bench))
    pair.fourier_calibrate(array_shape=7, array_pitch=12, autoexpose=True)
    places = [(40, 30), (75, 60), (200, 50), (170, 140), (60, 180), (230, 200)]  # column, row

    def powers():
        light = true_power_w(hil.emulators_of(bench)["camera"])
        return np.array([light[y - 12 : y + 13, x - 12 : x + 13].sum() for x, y in places]) / light.sum()

    hologram = SpotHologram((256, 256), np.transpose(places), basis="ij", cameraslm=pair)
    hologram.optimize("WGS-Kim", maxiter=15, verbose=False)
    pair.slm.set_phase(hologram)
    pair.cam.autoexpose()
    before = powers()
    hologram.optimize("WGS-Kim", maxiter=8, feedback="experimental_spot", verbose=False)
    after = powers()
    assert after.sum() > 0.6
    assert after.std() < before.std() / 4
