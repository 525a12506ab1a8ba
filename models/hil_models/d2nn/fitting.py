"""Fitting the bench's model to camera frames of known patterns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil_devices.codecs import GammaTable
from hil_devices.contracts import Codes
from hil_models.d2nn.optics import Optics
from hil_models.d2nn.slm_response import FLATNESS_TERMS, SlmResponse
from hil_sim.optics.grid import Grid

GAMMA_TERMS = 7
"""Legendre polynomials over the code range that correct the gamma table."""

# Each unknown is counted in a unit that changes the frames by a percent or so.
_GAP_SHARE, _OFFSET_PX, _TURN_PX, _PHASE_RAD, _AMPLITUDE, _VARIANCE = 3e-4, 0.05, 0.1, 0.02, 0.01, 0.01
_DAMPING = 3e-4  # at the start of a round, as a share of the squared misfit
_STEPS_PER_ROUND = 12
_PANEL_UNKNOWNS = GAMMA_TERMS + len(FLATNESS_TERMS) + 3  # the unmodulated field takes two, crosstalk one
_EASE, _STIFFEN = 0.3, 5  # factors on the damping after a step that helps, and after one that does not
_LEAST_GAIN = 0.001  # a step that removes less of the squared misfit has converged, if it was hardly damped
_SLIGHT_DAMPING_RATIO = 30  # "hardly damped" is this many times below the round's first damping
_STALLED_SHARE = 0.8  # a round that leaves more of the squared misfit is the last
_INTENSITY_FLOOR = 0.1  # as a share of a frame's mean
_MAX_UNMODULATED, _MAX_CROSSTALK_PX = 0.5, 4  # keep a wild trial step physical


@dataclass(frozen=True)
class ProbeFrames:
    """What the panels showed, and what the camera saw."""

    mirrors: NDArray[np.bool_]
    """[frame, row, column]"""
    codes: Sequence[Codes]
    """For each SLM, [frame, row, column]."""
    frames: NDArray[np.float32]

    def transmission(self, layer: int, panel: SlmResponse) -> Tensor:
        return panel.transmission(
            torch.from_numpy(panel.gamma.phase_rad.astype(np.float32)[self.codes[layer]])
        )

    def predicted(self, optics: Optics) -> NDArray[np.float32]:
        """The frames that `optics` would give, but for their scale."""
        transmissions = [self.transmission(*layer) for layer in enumerate(optics.panels)]
        return optics.field(torch.from_numpy(self.mirrors), transmissions).abs().square().numpy()

    def residual(self, optics: Optics) -> float:
        """The rms misfit of the frames' amplitudes, over their contrast."""
        measured = _amplitudes(self.frames)
        return float((_amplitudes(self.predicted(optics)) - measured).std() / measured.std())


def fit_optics(start: Optics, probes: ProbeFrames, rounds: int) -> Optics:
    """The gaps, poses and panels that best explain the probes, sought from `start`."""
    layers = len(start.layers)
    measured = _amplitudes(probes.frames)
    mirrors = torch.from_numpy(probes.mirrors)

    @lru_cache(maxsize=4 * layers)
    def panel(layer: int, steps: tuple[float, ...]) -> tuple[SlmResponse, Tensor]:
        varied = _varied_panel(start.panels[layer], np.array(steps))
        return varied, probes.transmission(layer, varied)

    def model(steps: NDArray) -> tuple[Optics, Sequence[Tensor]]:
        gaps, poses, responses, leak = np.split(steps, np.cumsum(sizes))
        placed = start.realigned(list(map(_varied_grid, start.aligned, poses.reshape(-1, 3))))
        panels, transmissions = zip(
            *map(panel, range(layers), map(tuple, responses.reshape(layers, -1))), strict=True
        )
        gaps_m = tuple((start.gaps_m * (1 + _GAP_SHARE * gaps)).tolist())
        leaking = start.dmd_leak + _AMPLITUDE * float(leak[0])
        return replace(placed, gaps_m=gaps_m, panels=panels, dmd_leak=leaking), transmissions

    def misfit(steps: NDArray) -> NDArray:
        optics, transmissions = model(steps)
        return _amplitudes(optics.field(mirrors, transmissions).abs().square().numpy()) - measured

    sizes = [layers + 1, 3 * (layers + 1), layers * _PANEL_UNKNOWNS]
    return model(_least_squares(misfit, sum(sizes) + 1, rounds))[0]


def _amplitudes(frames: NDArray) -> NDArray:
    """Frames [frame, row, column] as the flat vector that is fitted, each scaled by its own mean.

    A square root evens out shot noise, and a floor keeps it from magnifying read noise.
    """
    return np.sqrt((frames / frames.mean((1, 2), keepdims=True) + _INTENSITY_FLOOR).clip(0)).ravel()


def _least_squares(misfit: Callable[[NDArray], NDArray], unknowns: int, rounds: int) -> NDArray:
    """The point that minimises the squares of `misfit`, by Levenberg–Marquardt steps from zero.

    A Jacobian by finite differences costs one run of the model for each unknown. So it is taken once a round,
    and kept up to date between steps by Broyden's rank-one update.
    """
    point = np.zeros(unknowns)
    errors = misfit(point)
    for _ in range(rounds):
        slopes = np.stack([misfit(point + step) - errors for step in np.eye(unknowns)]).astype(np.float64)
        before = errors @ errors
        damping = _DAMPING * before
        for _ in range(_STEPS_PER_ROUND):
            step = -np.linalg.solve(slopes @ slopes.T + damping * np.eye(unknowns), slopes @ errors)
            trial = misfit(point + step)
            slopes += np.outer(step / (step @ step), trial - errors - step @ slopes)
            gain = 1 - (trial @ trial) / (errors @ errors)
            if gain > 0:
                point, errors = point + step, trial
            damping *= _EASE if gain > 0 else _STIFFEN
            if 0 < gain < _LEAST_GAIN and damping < _DAMPING * before / _SLIGHT_DAMPING_RATIO:
                break
        if errors @ errors > _STALLED_SHARE * before:
            break
    return point


def _varied_grid(grid: Grid, steps: NDArray) -> Grid:
    row, column = (grid.centre_m + _OFFSET_PX * grid.pitch_m * steps[:2]).tolist()
    turn = _TURN_PX * float(steps[2]) / max(grid.shape)
    return replace(grid, centre_m=(row, column), rotation_rad=grid.rotation_rad + turn)


def _varied_panel(panel: SlmResponse, steps: NDArray) -> SlmResponse:
    gamma, flatness, (real, imaginary, variance) = np.split(steps, [GAMMA_TERMS, -3])
    table = panel.gamma.phase_rad
    # Higher degrees count for less, so that damping keeps the table smooth until the frames ask for more.
    weights = [0, *_PHASE_RAD * gamma / np.arange(1, GAMMA_TERMS + 1)]
    change = np.polynomial.legendre.legval(np.linspace(-1, 1, len(table)), weights)
    plain = np.sqrt(panel.unmodulated) * np.exp(1j * panel.unmodulated_rad) + _AMPLITUDE * (
        real + 1j * imaginary
    )
    return SlmResponse(
        GammaTable(table + change - change[0]),
        tuple((panel.flatness_rad + _PHASE_RAD * flatness).tolist()),
        min(_MAX_UNMODULATED, float(abs(plain) ** 2)),
        float(np.angle(plain)),
        float(np.sqrt(min(abs(panel.crosstalk_px**2 + _VARIANCE * variance), _MAX_CROSSTALK_PX**2))),
    )
