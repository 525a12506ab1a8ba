import numpy as np
import pytest
import torch
from scipy import linalg, special

from hil_sim.emulation.fibre import fibre_matrix
from hil_sim.layout.parts import Fibre
from hil_sim.optics.fibre import solve_modes
from hil_sim.optics.grid import Grid


@pytest.mark.parametrize(
    ("fibre", "count"),
    [((50e-6, 0.22, 532e-9), 1061), ((20e-6, 0.2, 800e-9), 65), ((8e-6, 0.12, 1550e-9), 1)],
)
def test_mode_count(fibre, count):
    assert len(solve_modes(*fibre)) == count


@pytest.mark.parametrize(("v", "count"), [(2.4048, 1), (2.4049, 3), (3.8317, 3), (3.8318, 6)])
def test_modes_appear_at_their_cutoffs_and_stay_finite(v, count):
    modes = solve_modes(10e-6, 0.1, np.pi * 1e-6 / v)
    assert len(modes) == count
    assert np.isfinite(modes.profiles(Grid((33, 32), 1e-6))).all()


@pytest.mark.parametrize("order", [0, 1, 5])
def test_roots_match_a_finite_difference_solution(order):
    modes, v = solve_modes(20e-6, 0.2, 800e-9), np.pi * 5
    step = 1 / 2000
    r = (np.arange(8000) + 0.5) * step
    diagonal = 2 / step**2 + order**2 / r**2 + np.where(r > 1, v**2, 0)
    beside = -(r[:-1] + step / 2) / np.sqrt(r[:-1] * r[1:]) / step**2
    u_squared = linalg.eigvalsh_tridiagonal(diagonal, beside, select="v", select_range=(0, v**2 - 2))
    found = modes.u[modes.order == order]
    assert np.allclose(found[: len(u_squared)], np.sqrt(u_squared), rtol=1e-4)


@pytest.mark.parametrize("side", [128, 129])
def test_the_papers_modes_are_finite_orthogonal_and_the_bessel_functions(side):
    modes, grid = solve_modes(50e-6, 0.22, 532e-9), Grid((side, side), 64e-6 / side)
    profiles = modes.profiles(grid)
    assert np.isfinite(profiles).all()
    flat = profiles.reshape(len(modes), -1)[modes.w > 10].astype(np.float32)
    assert np.abs(flat @ flat.T - np.eye(len(flat))).max() < 5e-3
    r, angle = grid.radius() / 25e-6, np.arctan2(grid.axis(0)[:, None], grid.axis(1))
    for index in (0, 500, 1060):
        order, u, w = abs(modes.order[index]), modes.u[index], modes.w[index]
        outside = special.jv(order, u) * special.kv(order, w * r.clip(1)) / special.kv(order, w)
        direct = np.where(r < 1, special.jv(order, u * r), outside)
        direct *= (np.sin if modes.order[index] < 0 else np.cos)(order * angle)
        scale = np.vdot(direct, profiles[index]) / np.vdot(direct, direct)
        assert np.abs(profiles[index] - scale * direct).max() < 1e-8


def _output(medium, times_s):
    rng = np.random.default_rng(1)
    field = torch.as_tensor(
        np.exp(2j * np.pi * rng.random((8, *medium.entrance.shape))), dtype=torch.complex64
    )
    return [medium.transmit(field, [time_s] * 8, 2).numpy() for time_s in times_s]


def _medium(**truth):
    fibre = Fibre(core_diameter_m=25e-6, na=0.22, length_m=0.75, emulator={"coupling": 0.2, **truth})
    return fibre_matrix(fibre, 532e-9, np.random.default_rng(0), "cpu")


def test_drift_follows_its_law():
    start, *later = _output(_medium(correlation_after_hour=0.9), [0, 1800, 3600, 7200])
    correlations = [abs(np.vdot(start, field)) / np.vdot(start, start).real for field in later]
    assert np.allclose(correlations, 0.9 ** np.array([0.25, 1, 4]), atol=0.02)


def test_the_stated_share_crosses_polarisation():
    (field,) = _output(_medium(cross_polarisation=0.1), [0])
    assert np.sum(abs(field[:, 1]) ** 2) / np.sum(abs(field) ** 2) == pytest.approx(0.1, abs=0.01)
