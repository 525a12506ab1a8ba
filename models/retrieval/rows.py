"""The rows of a transmission matrix from intensities alone. Each row keeps one unknown phase.

A spectral start, then Gerchberg–Saxton steps with momentum. Rows leave as they converge, and those that
stall far from their data start again.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from devices.errors import InputError
from models.retrieval.probes import DenseProbes, Probes

SPECTRAL_STEPS = 8
MOMENTUM = 0.8
STEPS_PER_ROUND = 4
MAX_ROUNDS = 40
RESTARTS = 3
RESTART_SHAKE = 0.25
MIN_SAMPLING = 4
MAX_PROBE_VALUES = 2**28
GPU_BLOCK_VALUES = 2**26
TINY = 1e-30

CONVERGED_GAIN = 0.02
"""A row is finished once a round lowers its misfit by less than this share."""
STALLED_MISFIT = 0.2
"""Rows fitted to noise, or caught in a false minimum, miss their amplitudes by about 0.3 or more."""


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


def retrieve(probes: Probes, frames: NDArray) -> Retrieval:
    """Retrieve one row for each column of `frames` [probe, output]."""
    amplitudes = torch.tensor(np.ascontiguousarray(frames.T, np.float32), device=probes.device)
    norms = amplitudes.clamp_(min=0).sqrt_().norm(dim=1)
    amplitudes *= probes.count**0.5 / norms.clamp(min=TINY)[:, None]
    generator = torch.Generator().manual_seed(0)
    coordinates = torch.zeros(len(norms), probes.unknowns, dtype=torch.complex64, device=probes.device)
    misfit = torch.where(norms > 0, torch.inf, 0.0)
    rows, restarts = norms.nonzero()[:, 0], 0
    for attempt in range(RESTARTS + 1):
        if not len(rows):
            break
        restarts += len(rows) if attempt else 0
        noise = torch.randn(len(rows), probes.unknowns, dtype=torch.complex64, generator=generator)
        found, errors = _solve(probes, amplitudes, rows, noise.to(probes.device), attempt)
        better = errors < misfit[rows]
        coordinates[rows[better]], misfit[rows[better]] = found[better], errors[better]
        rows = _stalled(misfit, norms)
    matrix = probes.rows(coordinates) * (norms / probes.count**0.5)[:, None]
    return Retrieval(matrix.cpu().numpy(), misfit.cpu().numpy(), restarts)


def _stalled(misfit: Tensor, norms: Tensor) -> Tensor:
    """The rows that miss their data by far more than most. A dim row misses by its noise, and is let be."""
    lit = norms > 0
    limit = (3 * misfit[lit].median() + 0.01).clamp(max=STALLED_MISFIT)
    above_noise = misfit * norms > (misfit * norms)[lit].quantile(0.25)
    return ((misfit > limit) & above_noise).nonzero()[:, 0]


def _solve(
    probes: Probes, amplitudes: Tensor, rows: Tensor, noise: Tensor, attempt: int
) -> tuple[Tensor, Tensor]:
    """One attempt at `rows`, whose amplitudes have an rms of 1."""
    current, previous = noise, torch.empty_like(noise)
    misfit = torch.full((len(rows),), torch.inf, device=probes.device)
    active = torch.arange(len(rows), device=probes.device)
    block_rows = probes.block_rows if probes.device == "cpu" else max(1, GPU_BLOCK_VALUES // probes.count)
    for part in active.split(block_rows):
        start = spectral_start(probes, amplitudes[rows[part]], noise[part])
        # The start is nearly the same each time, so a restart is shaken out of its false minimum.
        shake = RESTART_SHAKE * attempt * (probes.count / probes.unknowns) ** 0.5
        current[part] = previous[part] = start + shake * noise[part].roll(1, 1)
    for _ in range(MAX_ROUNDS):
        before = misfit[active]
        for part in active.split(block_rows):
            current[part], previous[part], misfit[part] = _round(
                probes, amplitudes[rows[part]], current[part], previous[part]
            )
        active = active[misfit[active] < (1 - CONVERGED_GAIN) * before - 1e-4]
        if not len(active):
            break
    return current, misfit


def spectral_start(probes: Probes, amplitudes: Tensor, noise: Tensor) -> Tensor:
    """The direction that bright probes share and dark ones avoid, by power steps with momentum."""
    intensities = amplitudes.square()
    weights = intensities / (intensities + 1)
    weights -= weights.mean(1, keepdim=True)
    # The square of half the edge of the noise eigenvalues: the momentum that damps them fastest.
    damping = weights.square().mean(1, keepdim=True) * probes.unknowns / probes.count
    weights = weights.to(torch.complex64)
    current, previous = noise, torch.zeros_like(noise)
    for _ in range(SPECTRAL_STEPS):
        following = probes.adjoint(probes.forward(current).mul_(weights)) - damping * previous
        scale = probes.count**0.5 / _norms(following).clamp(min=TINY)[:, None]
        current, previous = following * scale, current * scale
    return current


def _round(
    probes: Probes, amplitudes: Tensor, current: Tensor, previous: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    for _ in range(STEPS_PER_ROUND):
        fields = probes.forward(torch.lerp(previous, current, 1 + MOMENTUM))
        current, previous = probes.adjoint(impose(fields, amplitudes)), current
    # With orthonormal columns, the power that the last projection lost is the squared misfit.
    misfit = (1 - _norms(current).square() / probes.count).clamp(min=0).sqrt()
    return current, previous, misfit


def impose(fields: Tensor, amplitudes: Tensor) -> Tensor:
    """Give `fields` the measured `amplitudes` and keep their phases, in place."""
    power = torch.addcmul(fields.real.square(), fields.imag, fields.imag)
    return fields.mul_(power.add_(TINY).rsqrt_().mul_(amplitudes))


def _norms(rows: Tensor) -> Tensor:
    return torch.view_as_real(rows).flatten(1).norm(dim=1)
