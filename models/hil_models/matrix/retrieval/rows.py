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
_DEPARTURES = (
    0.01,
    0.05,
    0.1,
    0.2,
)  # shares of the probes' power; past each, a correction takes one more round
_CORRECTION_MOMENTUM, _CORRECTION_ROWS = 0.5, 96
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


def correct_rows(matrix: NDArray, probes: ProbeOperator, shown: NDArray, frames: NDArray) -> Retrieval:
    """Refit a `matrix` that was retrieved as if `probes` had been shown, to the fields that really were.

    `shown` is [probe, column]. Products with it are slow, so its departure from the probes is carried as a
    known extra field, which is worked out only now and then.
    """
    ideal = probes.forward(
        probes.coordinates(torch.eye(probes.columns, dtype=torch.complex64, device=probes.device))
    )
    real = torch.tensor(shown.T, dtype=torch.complex64, device=probes.device)
    gains = torch.linalg.vecdot(ideal, real) / probes.count  # a blur dims each input a little
    departure = (real / gains[:, None]).sub_(ideal)
    rounds = 1 + sum(float(power_of(departure).mean()) > share for share in _DEPARTURES)
    found, misfit = np.empty_like(matrix), np.empty(len(matrix), np.float32)

    @torch.inference_mode()
    def solve(rows: slice) -> None:
        intensities = torch.as_tensor(frames[:, rows].astype(np.float32, copy=False), device=probes.device)
        amplitudes = intensities.T.contiguous().clamp_(min=0).sqrt_()
        current = previous = probes.coordinates(torch.tensor(matrix[rows], device=probes.device))
        for _ in range(rounds):
            extra = probes.rows(current) @ departure
            for _ in range(STEPS_PER_ROUND + 1):
                fields = probes.forward(torch.lerp(previous, current, 1 + _CORRECTION_MOMENTUM)).add_(extra)
                current, previous = probes.adjoint(impose(fields, amplitudes).sub_(extra)), current
        errors = (probes.forward(current).add_(extra).abs() - amplitudes).norm(dim=1)
        misfit[rows] = (errors / amplitudes.norm(dim=1).clamp(min=TINY)).cpu().numpy()
        found[rows] = (probes.rows(current) / gains).cpu().numpy()

    size = _CORRECTION_ROWS if probes.device == "cpu" else max(1, GPU_BLOCK_VALUES // probes.count)
    run_jobs(solve, [slice(start, start + size) for start in range(0, len(matrix), size)])
    return Retrieval(found, misfit, 0)


def polish_rows(matrix: NDArray, shown: NDArray, frames: NDArray, device: str = "cpu") -> NDArray:
    """A `matrix` that is nearly right, refitted to the `frames` of any fields `shown` [probe, column]."""
    probes, found = DenseProbes(shown, device), np.empty_like(matrix)

    @torch.inference_mode()
    def solve(rows: slice) -> None:
        amplitudes = torch.tensor(frames[:, rows].T, dtype=torch.float32, device=device).clamp_(min=0).sqrt_()
        rms = (amplitudes.norm(dim=1, keepdim=True) / probes.count**0.5).clamp(min=TINY)
        start = probes.coordinates(torch.tensor(matrix[rows], device=device) / rms)
        found[rows] = (probes.rows(_polish(probes, amplitudes / rms, start)[0]) * rms).cpu().numpy()

    run_jobs(
        solve, [slice(start, start + _CORRECTION_ROWS) for start in range(0, len(matrix), _CORRECTION_ROWS)]
    )
    return found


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
