"""Laws that every transfer keeps, whatever the grids and the system."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from hil_sim.optics.angular_spectrum import AngularSpectrum
from hil_sim.optics.grid import Grid
from hil_sim.optics.propagation import transfer
from hil_sim.optics.rays import gap, lens, relay

WAVELENGTH = 515e-9

sides = st.integers(3, 16)
offsets = st.floats(-20e-6, 20e-6)
rotations = st.sampled_from([0.0, 0.0, 0.004, -0.3, np.pi / 2, np.pi])
grids = st.builds(
    Grid,
    st.tuples(sides, sides),
    st.floats(5e-6, 12e-6),
    st.tuples(offsets, offsets),
    rotations,
    st.booleans(),
)
lengths = st.floats(-4.5, -0.5).map(lambda exponent: 10**exponent)
focal_lengths = st.floats(0.005, 0.2)
systems = st.one_of(
    st.sampled_from([1.0, -1.0, 0.4, -3.0]).map(relay),
    lengths.map(gap),
    lengths.map(lambda length: gap(length) @ relay(-2.0)),
    focal_lengths.map(lambda f: gap(f) @ lens(f) @ gap(f)),
    st.builds(lambda before, f, after: gap(after) @ lens(f) @ gap(before), lengths, focal_lengths, lengths),
)
weights = st.complex_numbers(min_magnitude=0.1, max_magnitude=10)


def matrix_of(source, target, rays):
    step = transfer(source, target, WAVELENGTH, rays, dtype=torch.complex128)
    points = torch.eye(int(np.prod(source.shape)), dtype=torch.complex128).unflatten(1, source.shape)
    return step(points).flatten(1).T


def noise(*shape):
    return torch.randn(shape, dtype=torch.complex128, generator=torch.Generator().manual_seed(0))


@given(grids, grids, systems)
def test_no_field_gains_energy(source, target, rays):
    assert torch.linalg.matrix_norm(matrix_of(source, target, rays), 2) <= 1 + 1e-6


@given(grids, grids, systems)
def test_reciprocity(source, target, rays):
    (a, b), (c, d) = rays
    there, back = matrix_of(source, target, rays), matrix_of(target, source, np.array([[d, b], [c, a]]))
    assert (there - back.T).norm() <= 1e-2 * there.norm() + 1e-9


@given(grids, grids, systems, weights, st.floats(0, 2 * np.pi))
def test_linearity_and_global_phase(source, target, rays, weight, phase):
    step = transfer(source, target, WAVELENGTH, rays, dtype=torch.complex128)
    first, second = noise(2, *source.shape)
    torch.testing.assert_close(step(first + weight * second), step(first) + weight * step(second))
    torch.testing.assert_close(step(first * np.exp(1j * phase)).abs(), step(first).abs())


@given(st.integers(64, 72), st.integers(64, 72), st.floats(1e-5, 0.01), st.floats(-3e3, 3e3), rotations)
def test_a_contained_field_keeps_its_energy_and_comes_back(rows, columns, distance, tilt, rotation):
    grid, turned = Grid((rows, columns), 8e-6), Grid((columns, rows), 8e-6, rotation_rad=rotation)
    field = torch.from_numpy(np.exp(-((grid.radius() / 50e-6) ** 2) + 2j * np.pi * tilt * grid.axis(1)))
    options = {"dtype": torch.complex128}
    for there, back in (
        (
            AngularSpectrum(grid, WAVELENGTH, distance, **options),
            AngularSpectrum(grid, WAVELENGTH, -distance, **options),
        ),
        (
            transfer(grid, turned, WAVELENGTH, gap(distance), **options),
            transfer(turned, grid, WAVELENGTH, gap(-distance), **options),
        ),
    ):
        assert abs(there(field).norm() / field.norm() - 1) < 1e-4
        assert (back(there(field)) - field).norm() < 1e-3 * field.norm()
