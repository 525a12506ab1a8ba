"""Irises, aberrations and the reference's curvature, each against its closed form."""

import numpy as np
import pytest
import torch
from pytest import approx
from rigs import FAR_FIELD_M, PITCH_M, SIDE, WAVELENGTH_M, WHOLE, rig, show, watts
from scipy import special

from hil_sim.emulation.inserts import aberration
from hil_sim.emulation.path import Moment
from hil_sim.optics.grid import Grid

WAIST_M = 0.4e-3
ALL_LIT = {"devices.slm.emulator.lit_px": [SIDE, SIDE]}
BEAM = {"waist_m": WAIST_M}
FOCUS = {"kind": "objective", "focal_length_m": FAR_FIELD_M}
FOCUS_WAIST_M = WAVELENGTH_M * FAR_FIELD_M / (np.pi * WAIST_M)


def true_iris(radius_m):
    return {"diameter_m": 1e-2, "emulator": {"diameter_m": 2 * radius_m}}


def test_an_iris_in_an_image_plane_passes_the_beams_middle():
    power, _ = watts(rig(beam=BEAM, relay={"magnification": 2.0}, iris=true_iris(1.5 * WAIST_M)))
    assert power.sum() == approx(1 - np.exp(-2 * 0.75**2), rel=0.02)


def test_an_iris_in_a_pupil_gives_an_airy_spot():
    radius_m = 8 * PITCH_M
    power, grid = watts(rig(ALL_LIT, iris=true_iris(radius_m), focus=FOCUS))
    x = 2 * np.pi * radius_m * grid.radius() / (WAVELENGTH_M * FAR_FIELD_M)
    peak_w = (np.pi * radius_m**2 / (SIDE * PITCH_M) * grid.pitch_m / (WAVELENGTH_M * FAR_FIELD_M)) ** 2
    assert power == approx(peak_w * (2 * special.j1(x) / x) ** 2, abs=0.01 * peak_w)


@pytest.mark.parametrize(("side", "passed"), [(1, 1 - np.exp(-2)), (-1, 0)])
def test_an_iris_in_a_fourier_plane_picks_an_order(side, passed):
    centre_m = [0.0, side * WAVELENGTH_M * FAR_FIELD_M / (8 * PITCH_M)]
    world = rig(beam=BEAM, focus=FOCUS, iris=true_iris(FOCUS_WAIST_M) | {"centre_m": centre_m})
    show(world, np.indices(WHOLE.shape)[1] % 8 * 32)
    assert watts(world)[0].sum() == approx(passed * np.sinc(1 / 8) ** 2, abs=0.03)


def test_an_aberration_has_unit_rms_and_neither_piston_nor_tilt():
    grid = Grid((201, 201), 0.01)
    inside = grid.radius() < 1
    surface = aberration(grid, 1.0, np.random.default_rng(0))[inside]
    assert surface.std() == approx(1, abs=0.01)
    assert np.vstack([np.ones(len(surface)), *np.nonzero(inside)]) @ surface / len(surface) / 100 == approx(
        0, abs=0.01
    )


def speckle_overlap(changes, **parts):
    """Of the fields that a scatterer sends through `parts`, with and without the changes."""
    inputs = torch.as_tensor(
        np.exp(2j * np.pi * np.random.default_rng(0).random((16, SIDE, SIDE))), dtype=torch.complex64
    )
    fields = []
    for each in ({}, changes):
        world = rig(
            ALL_LIT | each,
            scatterer={"width_m": 2e-3, "na": 6e-3},
            **parts,
        )
        moments = [Moment(1.0, 0.0, {"slm": field}) for field in inputs]
        lights = world.path("camera", world.devices["camera"].grid).propagate(moments)
        fields.append(np.ravel([light.fields.numpy() for light in lights]))
    return abs(np.vdot(*fields)) ** 2 / np.vdot(fields[0], fields[0]).real ** 2


@pytest.mark.parametrize("rms_rad", [1e-6, 0.5])
def test_a_relays_aberration_blurs_by_marechals_law(rms_rad):
    overlap = speckle_overlap({"optics.relay.emulator.aberration_rad": rms_rad}, relay={"magnification": 1.1})
    assert overlap == approx(np.exp(-(rms_rad**2)), abs=0.03)


@pytest.mark.parametrize(
    "after", [{"lens": FOCUS}, {"lens": {"focal_length_m": 0.2}, "gap": {"length_m": 0.2}}]
)
def test_aberration_in_a_lens_dims_its_focus_by_marechals_law(after):
    def peak_w(rms_rad):
        changes = {
            "optics.lens.emulator.aberration_rad": rms_rad,
            "devices.camera.emulator.offset_px": [0.5, 0.5],
        }
        return watts(rig(changes, iris={"diameter_m": SIDE * PITCH_M / 2}, **after))[0].max()

    assert peak_w(0.5) / peak_w(0) == approx(np.exp(-0.25), abs=0.04)


def test_a_curved_reference_gives_newtons_rings():
    truth = {"carrier_per_px": [0.0, 0.0], "curvature_waves": 0.7}
    power, grid = watts(
        rig(beam=BEAM, reference={"shutter": "shutter", "share": 1.0, **BEAM, "emulator": truth})
    )
    squared = (grid.radius() / WAIST_M) ** 2
    rings = np.exp(-2 * squared) * np.cos(np.pi * 0.7 * squared) ** 2
    assert power / power.max() == approx(rings / rings.max(), abs=0.01)
