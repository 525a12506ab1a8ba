"""The diffractive bench's calibration against the emulators' truth."""

import numpy as np
import pytest

import hil
from hil.calibrate.d2nn.survey import DiffractiveSurvey

# A tilt of a backplane cannot be told from an offset, so here they are flat and the DMD is on the axis.
PLAIN = {
    "devices.dmd.emulator.offset_px": None,
    **{f"devices.slm{n}.emulator.{key}": None for n in (1, 2) for key in ("flatness_rad", "backplane_waves")},
}
FLIPPED = {
    "devices.slm1.emulator.flip": [False, True],
    "devices.slm2.emulator.flip": [True, True],
    "devices.camera.emulator.flip": [True, False],
    "devices.camera.emulator.rotation_rad": 0.015,
}
START = ["laser", "attenuator", "shutter", "dmd", "gap1", "slm1", "splitter1"]
ONE_LAYER = {
    "optics.path": [*START, "gap3", "filter", "camera"],
    **dict.fromkeys(("devices.slm2", "optics.gap2", "optics.splitter2")),
}
THREE_LAYERS = {
    "optics.path": [*START, "gap2", "slm2", "splitter2", "gap4", "slm3", "gap3", "filter", "camera"],
    "optics.gap4": {"kind": "gap", "length_m": 0.04, "emulator": {"length_error_m": 1e-3}},
    "devices.slm3": {
        "model": "upolabs-hdslm80r",
        "emulator": {
            "gamma": 1.2,
            "unmodulated": 0.02,
            "crosstalk_px": 0.4,
            "lit_px": [112, 112],
            "offset_px": [2.5, 1.2],
        },
    },
}


@pytest.mark.parametrize(
    "changes", [FLIPPED, ONE_LAYER, THREE_LAYERS], ids=["flipped", "one layer", "three layers"]
)
def test_calibration_recovers_the_truth(changes):
    file = hil.load_bench("d2nn-small", PLAIN | changes)
    with hil.open_bench(file) as bench:
        found = DiffractiveSurvey(bench).calibrated()
    gaps_m = [file.parts[name].as_built().length_m for name in file.path if name.startswith("gap")]
    np.testing.assert_allclose(found.optics.gaps_m, gaps_m, atol=2e-4)
    np.testing.assert_allclose(found.lens_gaps_m, gaps_m, rtol=0.06)
    for mount, grid in zip(found.rig.aligned, found.optics.aligned, strict=True):
        device = hil.emulators_of(bench)[mount.name]
        truth = np.array(device.truth.offset_px) * device.spec.pitch_m / grid.pitch_m
        np.testing.assert_allclose(found.offsets_px()[mount.name], truth, atol=0.25)
        assert grid.rotation_rad == pytest.approx(
            device.truth.rotation_rad - hil.emulators_of(bench)["dmd"].truth.rotation_rad, abs=1.5e-3
        )
    for mount, panel in zip(found.rig.slms, found.optics.panels, strict=True):
        slm = hil.emulators_of(bench)[mount.name]
        assert np.std(panel.gamma.phase_rad - slm.response) < 0.04
        assert panel.unmodulated == pytest.approx(slm.truth.unmodulated, abs=0.005)
        assert panel.crosstalk_px == pytest.approx(slm.truth.crosstalk_px, abs=0.05)


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    with hil.open_bench("d2nn-small") as bench:
        result = bench.run("calibrate", out=tmp_path_factory.mktemp("calibration"))
        return bench, DiffractiveSurvey(bench).calibrated(), result


def test_flatness_is_measured(calibrated):
    bench, found, _ = calibrated
    for mount, panel in zip(found.rig.slms, found.optics.panels, strict=True):
        slm = hil.emulators_of(bench)[mount.name]
        window = hil.Region(mount.region.top - slm.lit.top, mount.region.left - slm.lit.left, 96, 96)
        truth = slm.aberration_rad[window.slices].ravel()
        planes = np.c_[np.ones(96**2), np.indices((96, 96)).reshape(2, -1).T]
        error = truth - panel.surface((96, 96)).ravel()
        assert np.std(error - planes @ np.linalg.lstsq(planes, error)[0]) < 0.05 < truth.std() / 4


def test_a_stored_calibration_serves_until_the_bench_changes(calibrated):
    _, found, result = calibrated
    stored = {"calibration.file": result.folder / "calibration.json"}
    with hil.open_bench("d2nn-small", overrides=stored) as bench:
        assert DiffractiveSurvey(bench).calibrated().optics.gaps_m == found.optics.gaps_m
    with hil.open_bench(
        "d2nn-small", overrides=stored | {"optics.gap1.emulator.length_error_m": 0.0}
    ) as bench:
        assert DiffractiveSurvey(bench).calibrated().optics.gaps_m[0] == pytest.approx(0.033, abs=2e-4)
        assert "calibrated again" in bench.notes[0]
    with pytest.raises(hil.InputError, match="another bench: wavelength_m"):
        hil.run("calibrate", "d2nn-small", overrides=stored | {"wavelength_m": 532e-9})


def test_a_panel_that_shows_nothing_is_named():
    with pytest.raises(hil.BenchError, match="slm2: patterns do not reach the panel"):
        hil.run("calibrate", "d2nn-small", overrides={"devices.slm2.emulator.stroke_rad": 1e-6})
