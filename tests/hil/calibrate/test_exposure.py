import numpy as np
import pytest
from pytest import approx

import hil
from hil.benchfile.loading import bench_from_table

pytestmark = pytest.mark.sim


def lens_bench(folder, transmission, **camera):
    """Its focus is a pixel or two across."""
    table = {
        "format": 1,
        "wavelength_m": 633e-9,
        "devices": {
            "laser": {"max_power_w": 5e-3},
            "slm": {"model": "upolabs-hdslm80r", "emulator": {"lit_px": [768, 768]}},
            "camera": {"model": "basler-aca1920-40um", "shape": [33, 33], "emulator": camera},
        },
        "optics": {
            "path": ["laser", "attenuator", "slm", "before", "lens", "after", "camera"],
            "attenuator": {"transmission": transmission},
            "before": {"kind": "gap", "length_m": 0.05},
            "lens": {"focal_length_m": 0.05},
            "after": {"kind": "gap", "length_m": 0.05},
        },
    }
    return hil.open_bench(bench_from_table(table, folder, "lens"))


@pytest.mark.parametrize("transmission", [1e-9, 1e-8, 3e-7])
def test_a_tiny_focus_is_lit_and_unsaturated_among_hot_pixels(tmp_path, transmission):
    with lens_bench(tmp_path, transmission, hot_pixels=0.004) as bench:
        flat = [bench.phase_pattern(np.zeros((8, 8)))]
        hil.auto_expose(bench, flat)
        (frame,) = bench.measure(flat, saturated=0)
    assert 0.39 < frame[16, 16] / 4095 < 0.63
    assert np.count_nonzero(frame > frame[16, 16] / 4) <= 2


def test_hot_pixels_alone_are_darkness(tmp_path):
    with lens_bench(tmp_path, 0.0, hot_pixels=0.01) as bench:
        bench.set_view(exposure_s=0.1)
        assert bench.dark().max() > 2000
        with pytest.raises(hil.BenchError, match="dark frames"):
            bench.measure([()])


@pytest.mark.parametrize("fill", [0.02, 0.04, 0.9])
def test_any_fill_is_reached(bench, fill):
    speckle = [bench.phase_pattern(bench.rng("test").uniform(0, 7, (20, 20)), zoom=8)]
    bench.set_view(exposure_s=0.9 * hil.auto_expose(bench, speckle, fill=fill))
    hil.auto_expose(bench, speckle, fill=fill)
    assert bench.measure(speckle, saturated=0).max() / 4087 == approx(fill, rel=0.3)


@pytest.mark.bench(overrides={"optics.filter.transmission": 1e-3, "optics.reference.share": 2e-3})
def test_a_bright_bench_passes_or_is_called_too_bright(bench):
    try:
        assert bench.run("tm").passed
    except hil.BenchError as error:
        assert "too bright" in str(error)


@pytest.mark.bench(overrides={"devices.camera.exposure_range_s": [20.4e-6, 1.0]})
def test_an_exposure_that_the_camera_rounded_out_of_range_can_be_put_back(bench):
    applied_s = bench.set_view(exposure_s=20.4e-6).exposure_s
    with bench.keeping_view():
        bench.set_view(exposure_s=1e-3)
    assert bench.view().exposure_s == applied_s == 20e-6


@pytest.mark.bench(overrides={"devices.camera.emulator.dark_current_e_per_s": 1e8})
def test_a_saturated_dark_frame_is_named(bench):
    with pytest.raises(hil.BenchError, match="dark frame is saturated"):
        bench.run("calibrate")


@pytest.mark.bench(overrides={"devices.camera.emulator.black_dn": 1500})
def test_saturation_is_seen_above_a_high_dark_level(bench):
    bench.set_view(exposure_s=0.1)
    with pytest.raises(hil.BenchError, match="saturated frames"):
        bench.measure(bench.phase_pattern(np.zeros((8, 8))))


def test_a_reused_buffer_is_exposed_for_all_that_it_held(bench):
    flat, dim = (bench.phase_pattern(np.indices((160, 160))[0] * step) for step in (0.0, np.pi))
    buffer = hil.SlmPattern(flat.codes.copy(), flat.region)
    reused = (np.copyto(buffer.codes, each.codes) or buffer for each in (flat, dim))
    assert hil.auto_expose(bench, reused) == approx(hil.auto_expose(bench, [flat, dim]), rel=0.25)
