"""Graded fibres, their losses and drift, and the thick scatterer."""

import numpy as np
import pytest
import torch
from pytest import approx
from rigs import rig, watts

from hil_sim.emulation.faults import Fault
from hil_sim.emulation.fibre import fibre_matrix
from hil_sim.emulation.scatterer import scatterer_matrix
from hil_sim.layout.modes import guided_modes
from hil_sim.layout.parts import Fibre, Scatterer
from hil_sim.optics.grid import Grid

GRADED = {"core_diameter_m": 50e-6, "na": 0.2, "length_m": 1.0, "core_index": 1.45, "profile": "graded"}
WAVELENGTH_M = 1550e-9


def test_graded_modes_are_orthonormal_and_solve_the_wave_equation():
    modes, grid = guided_modes(Fibre(**GRADED), WAVELENGTH_M), Grid((64, 64), 1.4e-6)
    profiles = modes.profiles(grid)
    flat = profiles.reshape(len(modes), -1)
    assert flat @ flat.T == approx(np.eye(55), abs=1e-6)
    k = 2 * np.pi * np.fft.fftfreq(64, grid.pitch_m)
    laplacian = np.fft.ifft2(-(k[:, None] ** 2 + k**2) * np.fft.fft2(profiles)).real
    index_squared = 1.45**2 - (0.2 * grid.radius() / 25e-6) ** 2
    beta_squared = modes.beta(WAVELENGTH_M, 1.45)[:, None, None] ** 2
    error = laplacian + ((2 * np.pi / WAVELENGTH_M) ** 2 * index_squared - beta_squared) * profiles
    assert abs(error).max() < 1e-4 * abs(laplacian).max()


def test_graded_modes_match_finite_elements(real_data):
    solved = np.sort(np.load(real_data / "fibre" / "comsol_betas.npz")["betas"].real.ravel())[::-1][:110:2]
    assert guided_modes(Fibre(**GRADED), WAVELENGTH_M).beta(WAVELENGTH_M, 1.45) / 1e6 == approx(
        solved, abs=1e-3
    )


def matrix(medium, time_s=0.0):
    """[input sample, polarisation, row, column]"""
    shape = medium.entrance.shape
    points = torch.eye(shape[0] * shape[1], dtype=torch.complex64).reshape(-1, *shape)
    return medium.transmit(points, [time_s] * len(points), 2).numpy()


def graded(**truth):
    return fibre_matrix(Fibre(**GRADED, emulator=truth), WAVELENGTH_M, np.random.default_rng(0), "cpu")


def test_modes_lose_in_proportion_to_their_rank():
    whole = matrix(graded(mode_loss_db=3.0))
    gains = np.linalg.svd(whole.reshape(len(whole), -1), compute_uv=False)[:55]
    assert -20 * np.log10(gains) == approx(np.linspace(0, 3, 55), abs=1e-3)


@pytest.mark.parametrize(("mixing", "kept"), [(0.0, 1.0), (1.0, 0.5**2)])
def test_drift_can_move_light_between_modes_and_keeps_its_law(mixing, kept):
    medium = graded(drift_mixing=mixing, correlation_after_hour=0.5)
    modes = torch.as_tensor(guided_modes(Fibre(**GRADED), WAVELENGTH_M).profiles(medium.entrance)[:36] + 0j)
    start, later = (medium.transmit(modes, [time_s] * 36, 1).flatten(1) for time_s in (0.0, 3600.0))
    assert torch.allclose(start, graded().transmit(modes, [0.0] * 36, 1).flatten(1), atol=1e-4)
    assert float((start.conj() * later).sum(1).abs().square().mean()) == approx(kept, abs=0.04)


def test_a_scatterer_gives_developed_speckle_of_the_stated_grain_and_power():
    part = Scatterer(width_m=20e-6, na=0.25, transmission=0.2, emulator={"cross_polarisation": 0.3})
    medium = scatterer_matrix(part, 1e-6, np.random.default_rng(0), "cpu")
    grid, noise = medium.entrance, np.random.default_rng(1).standard_normal((2, 60, *medium.entrance.shape))
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(grid.shape[0], grid.pitch_m)] * 2))
    # Inputs that lie well within both the patch and the NA.
    inputs = np.fft.ifft2((noise[0] + 1j * noise[1]) * (frequency < 0.18e6)) * np.exp(
        -((grid.radius() / 7e-6) ** 4)
    )
    fields = medium.transmit(torch.as_tensor(inputs), [0.0] * 60, 2).numpy()
    power = abs(fields) ** 2
    assert power.sum(axis=(0, 2, 3)) / (abs(inputs) ** 2).sum() == approx([0.14, 0.06], rel=0.08)
    middle = power[:, 0, grid.radius() < 8e-6] / (abs(inputs) ** 2).sum(axis=(1, 2))[:, None]
    assert middle.std() / middle.mean() == approx(1, abs=0.06)
    spectrum = (abs(np.fft.fft2(fields)) ** 2).sum(axis=(0, 1))
    assert np.sqrt(2 * np.average(frequency**2, weights=spectrum)) == approx(0.25e6, rel=0.03)


def test_a_bump_strikes_a_scatterer():
    world = rig(scatterer={"width_m": 1.5e-3, "na": 6e-3})
    before, grid = watts(world)
    world.inject(Fault(name="fibre-bump", frame=0))
    middle = grid.radius() < 0.7e-3
    assert np.corrcoef(before[middle], watts(world)[0][middle])[0, 1] == approx(0.7**2, abs=0.15)


def test_a_measured_matrix_can_be_a_scatterers_truth(tmp_path):
    np.save(tmp_path / "matrix.npy", np.roll(np.eye(16, dtype=complex), 1, axis=0))
    truth = {"matrix": str(tmp_path / "matrix.npy"), "matrix_scale": 0.5}
    medium = rig(scatterer={"width_m": 1e-3, "na": 6e-3, "emulator": truth}).planes["scatterer"]
    assert approx(0.5 * np.roll(np.eye(16), 1, axis=0), abs=1e-5) == matrix(medium).reshape(16, 16).T
