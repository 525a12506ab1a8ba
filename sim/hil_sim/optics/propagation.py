"""Carrying a field from one grid to another, through gaps and lenses.

Systems are ABCD ray matrices, multiplied right to left: `gap(0.1) @ lens(0.1) @ gap(0.1)`. The phase that the
axial ray gathers is left out. A pixelated target takes the field's mean over each pixel.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from hil_sim.optics.fourier import fourier_form
from hil_sim.optics.grid import Grid
from hil_sim.optics.kernels import Line, PlaneWaves, gap_response, gap_terms, paraxial_matrix
from hil_sim.optics.rays import Rays, gap
from hil_sim.optics.rotation import SMALL_TURN_RAD, quarter_turned, surround, turn
from hil_sim.optics.separable import Transfer, chain, separable, separable_sum

TOLERANCE = 5e-3
"""Relative field error allowed by default for the sake of a separable, low-rank form."""
_SAME_ANGLE = 1e-9  # angles that differ by less are equal but for rounding
_RAY_ROUNDING = ((1e-12, 1e-15), (1e-9, 1e-12))  # in each element of a ray matrix; B is in m and C in 1/m
_FINE_MARGIN = 16  # extra samples along a side of the finer grid on which a large turn is made


def transfer(
    source: Grid,
    target: Grid,
    wavelength_m: float,
    rays: Rays,
    *,
    tolerance: float = TOLERANCE,
    dtype: torch.dtype = torch.complex64,
    device: str = "cpu",
) -> Transfer:
    """The linear map from complex fields [..., row, column] on `source` to those on `target`.

    It is differentiable, does not alias and never gains energy. A plain gap follows Rayleigh–Sommerfeld to
    within `tolerance`; a system with lenses is paraxial.
    """
    rays = _snapped(rays)
    if source == target and np.array_equal(rays, np.eye(2)):
        return lambda field: field

    def between(start: Grid, end: Grid, system: Rays = rays) -> Transfer:
        return transfer(start, end, wavelength_m, system, tolerance=tolerance, dtype=dtype, device=device)

    angle = target.rotation_rad - source.rotation_rad
    # Whole quarter turns only reorder the samples. Exactly 45° is rounded down, whichever its sign.
    if quarters := round(angle / (math.pi / 2) * (1 - _SAME_ANGLE)):
        upright = between(source, quarter_turned(target, quarters))
        return lambda field: torch.rot90(upright(field), quarters, (-2, -1))
    if abs(angle) < _SAME_ANGLE:
        return _aligned(source, target, wavelength_m, rays, tolerance, dtype, device)

    # Gaps and lenses are symmetric about the axis, so the turn can be made before them or after. It is made
    # on whichever grid is smaller.
    at_source = math.prod(source.shape) < math.prod(target.shape)
    near, far = (source, target) if at_source else (target, source)
    inner = near
    if abs(angle) > SMALL_TURN_RAD:
        # A large turn swings the spectrum's corners out of the grid's band, so the pitch is halved for it.
        shape = (2 * near.shape[0] + _FINE_MARGIN, 2 * near.shape[1] + _FINE_MARGIN)
        inner = replace(near, shape=shape, pitch_m=near.pitch_m / 2, pixelated=False)
    outer = surround(inner, far.rotation_rad)
    if at_source:
        return chain(
            between(source, inner, gap(0)), turn(inner, outer, dtype, device), between(outer, target)
        )
    return chain(between(source, outer), turn(outer, inner, dtype, device), between(inner, target, gap(0)))


def fresnel_matrix(source: Line, target: Line, wavelength_m: float, distance_m: float) -> NDArray:
    """[target, source] along one axis of a gap, in the separable form that `transfer` starts from."""
    waves = PlaneWaves(source, target, wavelength_m, distance_m)
    typical = waves.frequencies[[waves.typical]]
    response = gap_response(waves.frequencies, typical, wavelength_m, distance_m)[:, 0]
    return waves.matrix(response)


def _snapped(rays: Rays) -> Rays:
    """Remove the rounding left by a product of matrices, so that imaging is recognised as such."""
    whole = np.round(rays)
    return np.where(np.abs(rays - whole) < _RAY_ROUNDING, whole, rays)


def _aligned(
    source: Grid,
    target: Grid,
    wavelength_m: float,
    rays: Rays,
    tolerance: float,
    dtype: torch.dtype,
    device: str,
) -> Transfer:
    """`transfer` between two grids that have the same rotation."""
    (a, b), (c, _) = rays
    lines = [(Line.of(source, index), Line.of(target, index)) for index in (0, 1)]
    # A plain gap, perhaps behind a 1:1 relay, is done without the paraxial approximation.
    if c == 0 and abs(a) == 1 and b != 0:
        rows, columns = (PlaneWaves(start, end.shrunk(a), wavelength_m, b / a) for start, end in lines)
        response = gap_response(rows.frequencies, columns.frequencies, wavelength_m, b / a)
        factors = gap_terms(rows, columns, response, tolerance)
        if factors is None:
            exact = torch.tensor(response, dtype=dtype, device=device)
            return chain(
                separable(rows.analysis(), columns.analysis(), dtype, device),
                lambda waves: waves * exact,
                separable(rows.synthesis(), columns.synthesis(), dtype, device),
            )
        pairs = [(rows.matrix(along), columns.matrix(across)) for along, across in factors]
    else:
        along, across = (paraxial_matrix(start, end, wavelength_m, rays) for start, end in lines)
        step = source.pitch_m * target.pitch_m / (wavelength_m * b) if b and c else 0
        if step and (by_fft := fourier_form((along, across), step, dtype, device)):
            return by_fft
        pairs = [(along, across)]

    return separable_sum(pairs, source, target, wavelength_m * b, tolerance, dtype, device)
