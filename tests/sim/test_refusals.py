"""Every layout is either modelled, or refused by name when the emulator is built."""

import sys
from pathlib import Path

import numpy as np
import pytest

import hil
from hil.benchfile.loading import bench_from_table
from hil.runs.emulation import build_world
from hil_devices.clock import VirtualClock

WAVELENGTH_M, PITCH_M = 1e-6, 40e-6
CAMERA = {"kind": "camera", "shape": [64, 128], "pitch_m": PITCH_M}
DEVICES = {
    "slm": {"shape": [64, 64], "pitch_m": PITCH_M, "fill_factor": 1.0},
    "dmd": {"shape": [64, 64], "pitch_m": PITCH_M},
    "camera": CAMERA,
    "other": CAMERA | {"pitch_m": PITCH_M / 2},
    "meter": {"max_power_w": 1.0},
    "shutter": {},
}
PARTS = {
    "beam": {"waist_m": 0.4e-3},
    "beam2": {"kind": "beam", "waist_m": 0.2e-3},
    "gap": {"length_m": 0.1},
    "lens": {"focal_length_m": 0.1},
    "relay": {"magnification": 2.0},
    "diffuser": {"shape": [8, 8], "pitch_m": PITCH_M},
    "fibre": {"core_diameter_m": 10e-6, "na": 0.1, "length_m": 1.0},
    "arm": {"kind": "reference", "shutter": "arm_shutter", "share": 0.5, "waist_m": 0.3e-3},
    "arm2": {"kind": "reference", "shutter": "arm2_shutter", "share": 0.5, "waist_m": 0.3e-3},
    "wave-plate": {"retardance_waves": 0.5, "angle_rad": 0.3},
    "polariser": {},
    "splitter": {"branch": ["other"]},
}


class Tinted(hil.Screen):
    def jones(self):
        return 0.5 * np.eye(2)


class Flat(hil.Part):
    def transmission(self, grid, wavelength_m, rng):
        return np.zeros(grid.shape)


class Squeeze(hil.Part):
    def rays(self):
        return np.diag([2.0, 2.0])


def describe(path, changes=()):
    names = path.split()
    devices = {name: DEVICES[name] for name in names + ["other"] * ("splitter" in names) if name in DEVICES}
    devices |= {f"{name}_shutter": {"kind": "shutter"} for name in names if name.startswith("arm")}
    table = {
        "format": 1,
        "wavelength_m": WAVELENGTH_M,
        "devices": {"laser": {"max_power_w": 1.0}, **devices},
        "optics": {"path": ["laser", *names], **{name: PARTS[name] for name in names if name in PARTS}},
    }
    return bench_from_table(table, Path(), "rig", changes)


def lit(path, changes=()):
    """The world under a laser of one watt, with its SLM flat."""
    world = build_world(describe(path, changes), VirtualClock())
    world.devices["laser"].set_emission(True)
    if "slm" in world.devices:
        world.devices["slm"].show(np.zeros((64, 64), np.uint8), hil.Region(0, 0, 64, 64))
    return world


def watts(world, window=(0, 0, 64, 128), binning=1):
    """The power on each of the camera's field samples, and their grid."""
    camera = world.devices["camera"]
    camera.set_window(hil.Region(*window), binning)
    (power,) = world.path("camera", camera.grid).powers([(1.0, 1.001)])
    return power, camera.grid


@pytest.mark.parametrize(
    ("path", "changes", "message"),
    [
        ("beam slm gap camera", "optics.beam.tilt_rad=[0, 0.025]", r"tilt_rad: 25 mrad .* 12\.5 mrad"),
        ("beam diffuser camera", "optics.beam.tilt_rad=[-0.02, 0]", r"tilt_rad: .*'diffuser'.* 12\.5 mrad"),
        ("beam slm camera", "optics.beam.waist_m=1e-5", r"beam\.waist_m: .* at least 5e-05"),
        ("beam camera", "optics.beam.waist_m=1e-5", r"beam\.waist_m: .* at least 5e-05"),
        ("beam beam2 slm camera", (), "'beam2' is a second"),
        *(
            (f"slm arm {name} camera", (), f"'{name}' cannot be emulated after the reference arm 'arm'")
            for name in ("gap", "lens", "relay", "arm2", "diffuser", "fibre", "dmd")
        ),
        ("slm arm meter", (), "'meter' cannot be emulated after the reference arm"),
        ("slm arm splitter camera", (), r"\(camera, other\) .* one pitch_m"),
        ("slm arm camera", "optics.arm.emulator.carrier_per_px=[0.1, -0.7]", r"0\.7 is over the 0\.5"),
        ("slm arm camera", "optics.arm.waist_m=1e-5", r"arm\.waist_m"),
        ("slm lens dmd camera", "optics.lens.focal_length_m=0.05", r"'dmd' at up to 25\.6 mrad.* 12\.5 mrad"),
        ("slm lens camera", "optics.lens.focal_length_m=0.005", r"'camera' at up to 256 mrad.* 100 mrad"),
        ("gap slm camera", ["optics.gap.length_m=0", "optics.gap.emulator.length_error_m=1"], "must follow"),
        ("slm camera", "devices.slm.emulator.backplane_waves=20", "backplane_waves, .* over π"),
        ("slm camera", "devices.camera.emulator.black_dn=5000", "black_dn: .* 4095"),
        ("slm fibre meter", "optics.fibre.emulator.matrix_index=0", "matrix_index: .* give `matrix`"),
        ("slm fibre meter", "optics.fibre.emulator.matrix_scale=0.5", "matrix_scale: .* give `matrix`"),
        ("slm diffuser camera", "optics.diffuser.kind=own_parts:Tinted", "takes no `rays`, `jones`"),
        ("polariser slm camera", "optics.polariser.kind=own_parts:Flat", "only a subclass of hil.Screen"),
        ("slm polariser camera", "optics.polariser.kind=own_parts:Squeeze", "determinant .* not 4"),
    ],
)
def test_what_cannot_be_emulated_loads_and_is_then_refused(monkeypatch, path, changes, message):
    monkeypatch.setitem(sys.modules, "own_parts", sys.modules[__name__])
    file = describe(path, changes)
    with pytest.raises(hil.InputError, match=message):
        build_world(file, VirtualClock())


def test_fringes_that_binning_hides_are_refused_while_the_arm_is_open():
    world = lit("slm arm camera", "devices.camera.emulator.samples_per_pixel=1")
    with pytest.raises(hil.InputError, match=r"carrier_per_px: 0\.333333 is over the 0\.25"):
        watts(world, (0, 0, 32, 64), binning=2)
    world.devices["arm_shutter"].set_open(False)
    assert watts(world, (0, 0, 32, 64), binning=2)[0].sum() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("pitch_m", [PITCH_M, 4 * PITCH_M])
def test_a_tilt_moves_the_beam_however_coarse_the_camera_is(pitch_m):
    changes = {"optics.beam.tilt_rad": [0, 0.004], "devices.camera.pitch_m": pitch_m}
    power, grid = watts(lit("beam slm gap camera", changes))
    assert np.average(grid.axis(1), weights=power.sum(axis=0)) == pytest.approx(0.4e-3, rel=0.01)
    assert power.sum() == pytest.approx(np.sinc(0.004 * PITCH_M / WAVELENGTH_M) ** 2, abs=0.01)


def test_a_focus_finer_than_a_pixel_keeps_its_power():
    power, _ = watts(
        lit("slm lens gap camera", {"optics.lens.focal_length_m": 0.04, "optics.gap.length_m": 0.04})
    )
    assert power.sum() == pytest.approx(1, abs=0.02)


def test_a_shutter_after_the_arm_blocks_it():
    world = lit("slm arm shutter camera")
    assert watts(world)[0].sum() == pytest.approx(1.5, abs=0.02)
    world.devices["shutter"].set_open(False)
    assert watts(world)[0].sum() == 0


def test_the_arm_has_the_polarisation_that_it_was_tapped_with():
    power, _ = watts(lit("wave-plate slm arm polariser camera"))
    assert power.sum() == pytest.approx(1.5 * np.cos(0.6) ** 2, abs=0.02)


def test_a_camera_before_any_panel_is_lit_alike_in_every_window():
    power, _ = watts(lit("camera"), (8, 8, 16, 16))
    assert power == pytest.approx(1 / (64 * 128), rel=1e-5)
