"""The rows of a transmission matrix from intensities alone. Each row keeps one unknown phase.

A first guess, then Gerchberg–Saxton steps with momentum. Rows leave as they converge, and those that
stall far from their data start again.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from hil_devices.errors import InputError
from hil_models.matrix.retrieval.first_guess import TINY, first_guess, power_of
from hil_models.matrix.retrieval.probes import DenseProbes, ProbeOperator
from hil_sim.workers import run_jobs

MOMENTUM = 0.8
STEPS_PER_ROUND = 3
MAX_ROUNDS = 50
RESTARTS = 4
MIN_SAMPLING = 4  # probes for each input; about this many are needed for intensities to fix a complex row
MAX_PROBE_VALUES = 2**28
GPU_BLOCK_VALUES = 2**26

CONVERGED_CHANGE = 0.01
"""A row is finished once a round changes its misfit by less than this share."""
STALLED_MISFIT = 0.2
"""Rows fitted to noise, or caught in a false minimum, miss their amplitudes by about 0.3 or more."""
# A row has also stalled if its misfit is over the median times the ratio, plus the margin.
_STALLED_RATIO, _STALLED_MARGIN = 3, 0.01
_NOISE_QUANTILE = 0.25  # of the rows' absolute errors, taken as the camera's noise
_LEAST_CHANGE = 1e-4  # in the misfit, so that rounding cannot keep an exact row going


@dataclass(frozen=True)
class Retrieval:
    matrix: NDArray[np.complex64]
    """[output, input]: |matrix @ probe|² is the frame."""
    misfit: NDArray[np.float32]
    """Each row's rms amplitude error over its rms amplitude. Above 0.2, do not trust the row."""
    restarts: int
    """How many times a row was started again."""


def retrieve_matrix(probes: ArrayLike, frames: ArrayLike, device: str = "cpu") -> Retrieval:
    """Retrieve a matrix from any probes and the frames that they gave.

    Args:
        probes: Complex input fields [probe, ...], at least four for each input. Real probes cannot tell a
            row from its conjugate, so their matrix predicts the frames of real inputs only.
        frames: Intensities [probe, ...], with the dark level taken off.
    """
    probes, frames = _table(probes, "probes"), _table(frames, "frames")
    if np.iscomplexobj(frames):
        raise InputError("frames are complex: give intensities, and the probes first")
    count, inputs = probes.shape
    if len(frames) != count:
        raise InputError(f"there are {count} probes and {len(frames)} frames: each needs the other")
    if count < MIN_SAMPLING * inputs:
        raise InputError(f"{inputs} inputs need at least {MIN_SAMPLING * inputs} probes, not {count}")
    if probes.size > MAX_PROBE_VALUES:
        raise InputError(f"probes hold {probes.size:,} values, and the limit is {MAX_PROBE_VALUES:,}")
    return retrieve(DenseProbes(probes, device), frames)


def _table(values: ArrayLike, name: str) -> NDArray:
    array = np.asarray(values)
    if array.ndim < 2 or array.dtype.kind not in "buifc":
        raise InputError(f"{name} must be numbers of shape [probe, ...], not {array.dtype} {array.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"{name} hold NaN or infinity")
    if not array.any():
        raise InputError(f"{name} are empty or all zero")
    return array.reshape(len(array), -1)


def retrieve(probes: ProbeOperator, frames: NDArray) -> Retrieval:
    """Retrieve one row for each column of `frames` [probe, output]."""
    outputs = frames.shape[1]
    matrix = np.zeros((outputs, probes.columns), np.complex64)
    misfit, levels = np.full(outputs, np.inf, np.float32), np.zeros(outputs, np.float32)

    @torch.inference_mode()
    def solve(rows: NDArray, attempt: int) -> None:
        """Solve one block of rows, small enough for a core's cache, and keep those that improved."""
        intensities = torch.as_tensor(frames[:, rows].astype(np.float32, copy=False), device=probes.device)
        amplitudes = intensities.T.contiguous().clamp_(min=0).sqrt_()
        rms = amplitudes.norm(dim=1, keepdim=True) / probes.count**0.5
        amplitudes /= rms.clamp(min=TINY)
        generator = torch.Generator().manual_seed(attempt * outputs + int(rows[0]))
        noise = torch.randn(len(rows), probes.unknowns, dtype=torch.complex64, generator=generator)
        found, errors = _polish(probes, amplitudes, first_guess(probes, amplitudes, noise.to(probes.device)))
        better = errors.cpu().numpy() < misfit[rows]
        matrix[rows[better]] = (probes.rows(found) * rms).cpu().numpy()[better]
        misfit[rows[better]], levels[rows] = errors.cpu().numpy()[better], rms[:, 0].cpu().numpy()

    on_cpu = probes.device == "cpu"
    size = probes.block_rows if on_cpu else max(1, GPU_BLOCK_VALUES // probes.count)
    lit = frames.max(axis=0).astype(np.float32) > 0
    misfit[~lit] = 0
    rows, restarts = np.flatnonzero(lit), 0
    for attempt in range(RESTARTS + 1):
        if not len(rows):
            break
        restarts += len(rows) if attempt else 0
        blocks = np.split(rows, range(size, len(rows), size))
        for together in [blocks] if on_cpu else [[block] for block in blocks]:  # one block fills a GPU
            run_jobs(partial(solve, attempt=attempt), together)
        rows = _stalled(misfit, levels)
    return Retrieval(matrix, misfit, restarts)


def _stalled(misfit: NDArray, levels: NDArray) -> NDArray:
    """The rows that fit their data far worse than most, and so are worth starting again.

    `levels` is each row's rms amplitude. A dim row fits badly because of noise, so it is left alone.
    """
    lit = levels > 0
    limit = min(_STALLED_RATIO * np.median(misfit[lit]) + _STALLED_MARGIN, STALLED_MISFIT)
    above_noise = misfit * levels > np.quantile((misfit * levels)[lit], _NOISE_QUANTILE)
    return np.flatnonzero((misfit > limit) & above_noise)


def _polish(probes: ProbeOperator, amplitudes: Tensor, current: Tensor) -> tuple[Tensor, Tensor]:
    """Gerchberg–Saxton steps from `current`. Returns coordinates [row, unknown] and misfits [row]."""
    current, previous = probes.adjoint(impose(probes.forward(current), amplitudes)), current
    before = _misfit(probes, current)
    found, misfits = torch.empty_like(current), torch.empty_like(before)
    active = torch.arange(len(current), device=current.device)
    for _ in range(MAX_ROUNDS):
        for _ in range(STEPS_PER_ROUND):
            fields = probes.forward(torch.lerp(previous, current, 1 + MOMENTUM))
            current, previous = probes.adjoint(impose(fields, amplitudes)), current
        misfit = _misfit(probes, current)
        found[active], misfits[active] = current, misfit
        moving = (misfit - before).abs() > CONVERGED_CHANGE * before + _LEAST_CHANGE
        if not moving.any():
            break
        active, amplitudes, current, previous, before = (
            each[moving] for each in (active, amplitudes, current, previous, misfit)
        )
    return found, misfits


def _misfit(probes: ProbeOperator, projected: Tensor) -> Tensor:
    """With orthonormal columns, the power that a projection lost is the squared misfit."""
    return (1 - power_of(projected).sum(1) / probes.count).clamp(min=0).sqrt()


def impose(fields: Tensor, amplitudes: Tensor) -> Tensor:
    """Give `fields` the measured `amplitudes` and keep their phases, in place."""
    return fields.mul_(power_of(fields).add_(TINY).rsqrt_().mul_(amplitudes))
