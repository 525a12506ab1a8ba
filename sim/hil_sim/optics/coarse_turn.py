"""A long gap between slightly turned grids, with the turn made on far fewer samples than either has.

Past a gap the field is a spherical wave times an envelope whose detail is set by the source's width alone.
The spherical wave is round, so only the envelope has to be turned.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from hil_sim.optics.grid import Grid
from hil_sim.optics.kernels import Line, PlaneWaves, gap_response, gap_terms
from hil_sim.optics.rays import Rays
from hil_sim.optics.rotation import SMALL_TURN_RAD, surround, turn
from hil_sim.optics.separable import Transfer, separable, separable_sum

_FILL = 0.75  # the share of the coarse samples' band that the envelope takes
_MARGIN = 8  # coarse samples beyond the target, for the interpolation
_MIN_SAVING = 4  # the coarse grid must have this many times fewer samples to be worth the extra steps
_RIDGE = 1e-7  # oversampled sinc functions are almost dependent, so their Gram matrix needs regularising


def coarse_turn(
    source: Grid, target: Grid, wavelength_m: float, rays: Rays, tolerance: float, device: str
) -> Transfer | None:
    """What `transfer` gives, or None for a system that this does not suit or speed up."""
    (a, b), (c, _) = rays
    angle = abs(target.rotation_rad - source.rotation_rad)
    # Only a plain gap forwards, with no lens or magnification, and a turn that is small but not zero.
    if a != 1 or b <= 0 or c != 0 or not 0 < angle <= SMALL_TURN_RAD:
        return None
    spread = wavelength_m * b
    band = _reach_m(source) * (1 + angle) / spread  # the envelope's highest frequency, in cycles per metre
    pitch_m = _FILL / (2 * band)
    rows, columns = (math.ceil(side * target.pitch_m / pitch_m) + 2 * _MARGIN for side in target.shape)
    inner = replace(target, shape=(rows, columns), pitch_m=pitch_m)
    outer = surround(inner, source.rotation_rad)
    saves = _MIN_SAVING * math.prod(outer.shape) <= min(math.prod(source.shape), math.prod(target.shape))
    steepest = band + _reach_m(outer) / spread
    # The steepest wave between the grids must also fit well within the band of both grids' samples.
    if not saves or 2 * steepest * max(source.pitch_m, target.pitch_m) > _FILL:
        return None

    # At each coarse position stands a sample like the target's own, which takes the same mean of the field.
    coarse = [Line(outer.axis(axis), target.pitch_m, target.pixelated) for axis in (0, 1)]
    waves = [
        PlaneWaves(Line.of(source, axis), coarse[axis], wavelength_m, b, Line.of(target, axis))
        for axis in (0, 1)
    ]
    response = gap_response(waves[0].frequencies, waves[1].frequencies, wavelength_m, b)
    if (factors := gap_terms(waves[0], waves[1], response, tolerance)) is None:
        return None

    def sphere(grid: Grid, axis: int) -> NDArray:
        return np.exp(1j * np.pi * grid.axis(axis) ** 2 / spread)

    def flattened(axis: int, factor: NDArray) -> NDArray:
        return waves[axis].matrix(factor) / sphere(outer, axis)[:, None]

    dtype = torch.complex64
    pairs = [(flattened(0, along), flattened(1, across)) for along, across in factors]
    gather = separable_sum(pairs, source, outer, spread, tolerance, dtype, device)
    rotate = turn(outer, inner, dtype, device)
    along, across = (_interpolation(inner.axis(axis), target.axis(axis), band) for axis in (0, 1))
    refine = separable(along, across, dtype, device)
    curvature = torch.tensor(np.outer(sphere(target, 0), sphere(target, 1)), dtype=dtype, device=device)
    return lambda field: refine(rotate(gather(field))) * curvature


def _reach_m(grid: Grid) -> float:
    return max(abs(edge) for axis in (0, 1) for edge in Line.of(grid, axis).edges_m)


def _interpolation(known_m: NDArray, wanted_m: NDArray, band: float) -> NDArray:
    """[wanted, known]: the least-squares interpolation of a field with no frequency above `band`."""
    gram, overlaps = (np.sinc(2 * band * np.subtract.outer(known_m, at)) for at in (known_m, wanted_m))
    return np.linalg.solve(gram + _RIDGE * np.eye(len(gram)), overlaps).T
