"""Propagators against direct Rayleigh–Sommerfeld integration and closed forms."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import fresnel

from hil_sim.optics.angular_spectrum import AngularSpectrum
from hil_sim.optics.coarse_turn import coarse_turn
from hil_sim.optics.grid import Grid
from hil_sim.optics.propagation import transfer
from hil_sim.optics.rays import gap, lens, relay

WAVELENGTH = 515e-9
PAPER_GAPS = (0.1656, 0.2499, 0.1545)


def positions(grid):
    """Each sample's (y, x) in the frame of the bench."""
    v, u = np.meshgrid(grid.axis(0), grid.axis(1), indexing="ij")
    cos, sin = np.cos(grid.rotation_rad), np.sin(grid.rotation_rad)
    return u * sin + v * cos, u * cos - v * sin


def carry(field, source, target, rays, **options):
    step = transfer(source, target, WAVELENGTH, rays, dtype=torch.complex128, **options)
    return step(torch.from_numpy(field + 0j)).numpy()


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def random_mask(shape):
    return np.exp(2j * np.pi * np.random.default_rng(0).random(shape))


def rayleigh_sommerfeld(field, source, target, distance, count=24):
    """The first integral, summed directly at random target samples. Returns their indices and values."""
    picks = tuple(np.random.default_rng(1).integers(0, side, count) for side in target.shape)
    y, x = positions(source)
    k = 2 * np.pi / WAVELENGTH
    values = []
    for v, u in zip(*(axis[picks] for axis in positions(target)), strict=True):
        r = np.sqrt((y - v) ** 2 + (x - u) ** 2 + distance**2)
        kernel = distance / (2 * np.pi * r**2) * (1 / r - 1j * k) * np.exp(1j * k * (r - distance))
        values.append(np.sum(field * kernel) * source.pitch_m * target.pitch_m)
    return picks, np.array(values)


def beam(grid, waist, offset=(0.0, 0.0), rays=None):
    """A unit-power Gaussian beam that starts at `offset`, after `rays`, by Kogelnik's law."""
    (a, b), (c, d) = np.eye(2) if rays is None else rays
    k = 2 * np.pi / WAVELENGTH
    q = -1j * np.pi * waist**2 / WAVELENGTH
    field = np.sqrt(2 / np.pi) * grid.pitch_m / waist / (a + b / q)
    for axis, start in zip(positions(grid), offset, strict=True):
        centre, slope = a * start, c * start
        phase = (c * q + d) / (a * q + b) * (axis - centre) ** 2 / 2 + slope * (axis - centre / 2)
        field = field * np.exp(1j * k * phase)
    return field


@pytest.mark.parametrize(
    ("shape", "distance"),
    [((200, 200), 0.1656), ((201, 150), 0.2499), ((300, 300), 0.1545), ((33, 48), 0.02)],
)
def test_random_masks_match_direct_integration(shape, distance):
    grid, field = Grid(shape, 8e-6), random_mask(shape)
    picks, expected = rayleigh_sommerfeld(field, grid, grid, distance)
    exact = AngularSpectrum(grid, WAVELENGTH, distance)(torch.tensor(field, dtype=torch.complex64))
    assert error(exact.numpy()[picks], expected) < 1e-3
    assert error(carry(field, grid, grid, gap(distance))[picks], expected) < 1e-2


def test_wide_masks_get_correction_terms():
    grid, field = Grid((500, 500), 8e-6), random_mask((500, 500))
    picks, expected = rayleigh_sommerfeld(field, grid, grid, 0.1545)
    assert error(carry(field, grid, grid, gap(0.1545))[picks], expected) < 5e-3


@pytest.mark.parametrize("rotation", [0.0, 0.01, -0.4])
@pytest.mark.parametrize("distance", PAPER_GAPS[:2])
def test_unequal_shifted_and_turned_grids_match_direct_integration(distance, rotation):
    source = Grid((90, 121), 7.56e-6, (30e-6, -55e-6), 0.003)
    target = Grid((101, 80), 9.6e-6, (-100e-6, 41e-6), rotation)
    field = random_mask(source.shape)
    picks, expected = rayleigh_sommerfeld(field, source, target, distance)
    assert error(carry(field, source, target, gap(distance))[picks], expected) < 1e-2


@pytest.mark.parametrize("rotation", [0.021, -0.004])
def test_a_coarse_turn_matches_direct_integration(rotation):
    source = Grid((290, 321), 7.56e-6, (30e-6, -55e-6), 0.003)
    target = Grid((301, 280), 8e-6, (-100e-6, 41e-6), rotation)
    field = random_mask(source.shape)
    picks, expected = rayleigh_sommerfeld(field, source, target, 0.25)
    step = coarse_turn(source, target, WAVELENGTH, gap(0.25), 5e-3, "cpu")
    assert error(step(torch.tensor(field, dtype=torch.complex64)).numpy()[picks], expected) < 3e-3


@pytest.mark.parametrize(("side", "distance"), [(344, 0.17), (128, 2.0)])
def test_a_coarse_turn_keeps_flat_pixels_and_the_edges(side, distance):
    source, target = (
        Grid((side, side), 8e-6, (3e-6, 0.0), angle, pixelated=True) for angle in (0.004, -0.005)
    )
    field = random_mask(source.shape)
    field[0, 0] = side  # a corner sends the finest envelope
    expected = carry(field, source, target, gap(distance), tolerance=1e-4)
    step = coarse_turn(source, target, WAVELENGTH, gap(distance), 5e-3, "cpu")
    found = step(torch.tensor(field, dtype=torch.complex64)).numpy()
    for part in np.s_[:, :], np.s_[0], np.s_[:, 0]:
        assert error(found[part], expected[part]) < 5e-3


@pytest.mark.parametrize(
    ("rays", "changes"),
    [
        (gap(0), {}),
        (gap(0.02), {}),
        (gap(0.25) @ lens(1), {}),
        (lens(1) @ gap(0.25), {}),
        (gap(0.25), {"rotation_rad": 0.1}),
        (gap(0.25), {"centre_m": (0.0, 6e-3)}),  # light steeper than the samples can hold
    ],
)
def test_a_coarse_turn_declines_what_it_cannot_do(rays, changes):
    source = Grid((300, 300), 8e-6)
    target = replace(source, **{"rotation_rad": 0.01} | changes)
    assert coarse_turn(source, target, WAVELENGTH, rays, 5e-3, "cpu") is None


def test_flat_pixels_match_direct_integration_over_their_area():
    panel, target = Grid((40, 31), 16e-6, pixelated=True), Grid((64, 64), 8e-6)
    field, parts = random_mask(panel.shape), 12
    fine = Grid((40 * parts, 31 * parts), 16e-6 / parts)
    picks, expected = rayleigh_sommerfeld(np.kron(field, np.ones((parts, parts))) / parts, fine, target, 0.03)
    assert error(carry(field, panel, target, gap(0.03))[picks], expected) < 5e-3


@pytest.mark.parametrize("distance", [2e-6, 10e-6])
def test_steep_waves_use_the_exact_kernel(distance):
    grid, fine = Grid((64, 65), 0.2e-6), Grid((256, 260), 0.05e-6)
    field = beam(grid, 0.7e-6)
    _, expected = rayleigh_sommerfeld(beam(fine, 0.7e-6), fine, Grid((16, 17), 0.2e-6), distance)
    picks, _ = rayleigh_sommerfeld(field, grid, Grid((16, 17), 0.2e-6), distance)
    exact = AngularSpectrum(grid, WAVELENGTH, distance, dtype=torch.complex128)(torch.from_numpy(field))
    for found in (exact.numpy(), carry(field, grid, grid, gap(distance))):
        assert error(found[24:40, 24:41][picks], expected) < 1e-3


@pytest.mark.parametrize("distance", [0.1e-6, -0.1e-6])
def test_evanescent_waves_decay_both_ways(distance):
    grid, frequency = Grid((96, 96), 0.1e-6), 1.5 / WAVELENGTH
    field = torch.from_numpy(beam(grid, 1.5e-6) * np.exp(2j * np.pi * frequency * grid.axis(1)))
    lost = AngularSpectrum(grid, WAVELENGTH, distance, dtype=torch.complex128).lost_fraction(field)
    decay = np.exp(-4 * np.pi * abs(distance) * np.sqrt(frequency**2 - WAVELENGTH**-2))
    assert 1 - lost.item() == pytest.approx(decay, rel=0.03)


SYSTEMS = {
    "shift": (gap(0), 8e-6),
    "short gap": (gap(1e-3), 8e-6),
    "backwards": (gap(-0.02), 9e-6),
    "long gap": (gap(0.25), 40e-6),
    "relay": (relay(16), 100e-6),
    "inverting relay": (relay(-1 / 20), 0.5e-6),
    "relay and defocus": (gap(0.5) @ relay(4), 40e-6),
    "Fourier lens": (gap(0.1) @ lens(0.1) @ gap(0.1), 25e-6),
    "lens at the panel": (gap(0.1) @ lens(0.1), 25e-6),
    "one imaging lens": (gap(0.3) @ lens(0.1) @ gap(0.15), 12e-6),
    "almost imaging": (gap(0.051) @ lens(0.1 / 3) @ gap(0.1), 4e-6),
    "thin lens": (lens(0.05), 6e-6),
}


@pytest.mark.parametrize("rotation", [0.0, 0.01, 0.6, np.pi / 2, -2.0, np.pi])
@pytest.mark.parametrize("name", SYSTEMS)
def test_gaussian_beams_follow_the_closed_form(name, rotation):
    rays, pitch = SYSTEMS[name]
    source = Grid((64, 71), 8e-6, (10e-6, -4e-6))
    shape = (67, 60) if rotation < 1 else (80, 75)  # the turn is made on the smaller grid: try both
    target = Grid(shape, pitch, (1.3 * pitch, -2.6 * pitch), rotation)
    offset = (20e-6, -35e-6)
    found = carry(beam(source, 60e-6, offset), source, target, rays, tolerance=1e-3)
    expected = beam(target, 60e-6, offset, rays)
    assert min(error(found, expected), error(found, -expected)) < 2e-3  # rays do not count half turns


def test_a_square_aperture_gives_the_fresnel_integrals():
    panel, target, distance = Grid((50, 50), 8e-6, pixelated=True), Grid((121, 121), 10e-6), 0.05
    scale = np.sqrt(2 / (WAVELENGTH * distance))
    (s1, c1), (s0, c0) = (fresnel(scale * (edge - target.axis(0))) for edge in (200e-6, -200e-6))
    line = (c1 - c0 + 1j * (s1 - s0)) / np.sqrt(2j)
    found = carry(np.ones(panel.shape), panel, target, gap(distance))
    assert error(found, np.outer(line, line) * 10 / 8) < 2e-3


def test_a_blazed_grating_has_the_efficiency_of_its_steps():
    panel, facet = Grid((128, 128), 8e-6, pixelated=True), Grid((160, 160), 8e-6)
    field = beam(panel, 200e-6) * np.exp(2j * np.pi * np.arange(128) / 4)
    assert np.sum(np.abs(carry(field, panel, facet, gap(0))) ** 2) == pytest.approx(np.sinc(1 / 4) ** 2, 1e-3)


@pytest.mark.parametrize("rays", [gap(0), gap(1e-3), gap(0.1)])
def test_detail_that_the_target_cannot_hold_is_lost_not_aliased(rays):
    source, target = Grid((128, 128), 4e-6), Grid((32, 32), 16e-6)
    field = beam(source, 80e-6) * np.exp(2j * np.pi * source.axis(1) / 16e-6)  # would alias to zero frequency
    assert np.sum(np.abs(carry(field, source, target, rays)) ** 2) < 1e-6


def test_a_fourier_lens_shows_no_copies_of_a_band_limited_field():
    source, target = Grid((64, 64), 8e-6), Grid((9, 9), 20e-6, (0.0, WAVELENGTH * 0.1 / 8e-6))
    rays = gap(0.1) @ lens(0.1) @ gap(0.1)
    assert np.abs(carry(beam(source, 60e-6), source, target, rays)).max() < 1e-6


@pytest.mark.parametrize("focal_length", [0.1, -0.1])
@pytest.mark.parametrize(("shape", "period"), [((48, 41), 48), ((33, 40), 60), ((330, 321), 345.6)])
def test_far_fields_by_fft_match_the_direct_sum(shape, period, focal_length):
    source = Grid(shape, 8e-6, pixelated=True)
    target = Grid(shape[::-1], WAVELENGTH * 0.1 / (period * 8e-6), (3e-6, 0.0))
    field, spread = random_mask(shape), WAVELENGTH * focal_length
    rows, columns = (
        np.exp(-2j * np.pi * np.outer(target.axis(index), source.axis(index)) / spread)
        * np.sinc(target.axis(index) * 8e-6 / spread)[:, None]
        for index in (0, 1)
    )
    expected = rows @ field @ columns.T * 8e-6 * target.pitch_m / (1j * spread)
    rays = gap(focal_length) @ lens(focal_length) @ gap(focal_length)
    assert error(carry(field, source, target, rays), expected) < 1e-6


def test_identical_grids_cost_nothing():
    grid, field = Grid((4, 4), 8e-6), torch.ones(4, 4, dtype=torch.complex64)
    assert transfer(grid, grid, WAVELENGTH, relay(3.0) @ relay(1 / 3))(field) is field


@pytest.mark.parametrize("rays", [relay(2), gap(0.01)])
def test_gradients_match_finite_differences(rays):
    source, target = Grid((4, 5), 8e-6, pixelated=True), Grid((5, 3), 9e-6, rotation_rad=0.01)
    field = torch.from_numpy(random_mask((2, 4, 5))).requires_grad_()
    step = transfer(source, target, WAVELENGTH, rays, dtype=torch.complex128)
    assert torch.autograd.gradcheck(step, field, fast_mode=True)
