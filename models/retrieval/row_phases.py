"""The phase that each row keeps after retrieval, fixed so that the rows together form a field.

The outputs are a square grid finer than a speckle, so neighbouring rows overlap, and their overlaps give a
start. That start assumes a flat wavefront on the camera. Frames from a defocused plane then decide.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.fft import next_fast_len
from scipy.sparse.linalg import eigsh
from torch import Tensor
from torch.nn.functional import grid_sample

DEFOCUS_FACTORS = np.geomspace(0.5, 2, 21)
SEARCH_FRAMES = 8
FIT_STEPS = 60


@dataclass(frozen=True)
class SecondPlane:
    frames: NDArray
    """Intensities [frame, row, column], fine enough to interpolate, around the optical axis."""
    pixel_m: float
    defocus_m: float
    """Nominal distance beyond the first plane. The true one may be from half to twice this."""


@dataclass(frozen=True)
class RowPhases:
    factors: NDArray[np.complex64]
    """[row, column] of the output grid: multiply each row of the matrix by its own."""
    defocus_m: float
    correlation: float
    """Of the second plane's frames with their prediction."""


def overlap_factors(rows: NDArray) -> NDArray[np.complex64]:
    """Unit factors that bring the neighbours among `rows` [row, column, input] into phase."""
    index = np.arange(math.prod(rows.shape[:2])).reshape(rows.shape[:2])
    pairs = [(np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])]
    overlaps = np.concatenate([np.vecdot(rows[one], rows[other]).ravel() for one, other in pairs])
    ends = tuple(np.concatenate([index[pair[end]].ravel() for pair in pairs]) for end in (0, 1))
    links = sparse.csr_array((overlaps.astype(complex), ends), shape=(index.size,) * 2)
    links = links + links.conj().T
    # Dividing by the degrees keeps the leading vector from shrinking onto the brightest rows.
    degrees = abs(links).sum(1)
    scale = sparse.diags_array((degrees + 1e-3 * degrees.mean()) ** -0.5)
    _, vector = eigsh(scale @ links @ scale, 1, which="LA", v0=np.ones(index.size), tol=1e-6)
    return np.exp(1j * np.angle(vector)).reshape(index.shape).astype(np.complex64)


def fit_row_phases(
    fields: NDArray, pitch_m: float, wavelength_m: float, plane: SecondPlane, start: NDArray
) -> RowPhases:
    """Find the factors under which `fields` [frame, row, column] propagate into the frames of `plane`.

    The distance and the second camera's offset, flips and slight turn are fitted too. Lengths are all in
    one space, such as that of the fibre's facet.
    """
    side = next_fast_len(
        math.ceil(max(1.3 * fields.shape[-1], max(plane.frames.shape[1:]) * plane.pixel_m / pitch_m))
    )
    before = (side - fields.shape[-1]) // 2
    padding = (before, side - fields.shape[-1] - before) * 2
    started = torch.tensor(fields * start, dtype=torch.complex64)
    frequencies = torch.fft.fftfreq(side, pitch_m / wavelength_m).square()
    lag = (1 - frequencies[:, None] - frequencies).clamp(min=0).sqrt() - 1
    nominal_lag_rad = lag * (2 * math.pi * plane.defocus_m / wavelength_m)
    frames = torch.tensor(plane.frames, dtype=torch.float32)
    axis = (torch.arange(side) - before - (fields.shape[-1] - 1) / 2) * (pitch_m / plane.pixel_m)
    points = torch.stack(torch.meshgrid(axis, axis, indexing="ij"), -1)

    def predicted(near: Tensor, defocus_factor: Tensor | float) -> Tensor:
        spectra = torch.fft.fft2(torch.nn.functional.pad(near, padding))
        far = torch.fft.ifft2(spectra * torch.exp(1j * nominal_lag_rad * defocus_factor))
        return far.real.square() + far.imag.square()

    best = (-math.inf, 1.0, (), torch.zeros(2))
    guesses = {factor: predicted(started[:SEARCH_FRAMES], factor) for factor in DEFOCUS_FACTORS}
    for flips in ((), (1,), (2,), (1, 2)):
        seen, _ = _resample(frames[:SEARCH_FRAMES].flip(flips), points)
        for factor, guess in guesses.items():
            peak, shift = _best_shift(guess, seen)
            if peak > best[0]:
                best = (peak, factor, flips, shift * (pitch_m / plane.pixel_m))
    _, factor, flips, shift_px = best
    frames = frames.flip(flips)

    # The units make a step in any one parameter change the fit about equally.
    phases = torch.zeros(start.shape, requires_grad=True)
    geometry = torch.zeros(4, requires_grad=True)
    unit = 1 / fields.shape[-1]
    defocus_unit = 3 * unit / float(nominal_lag_rad.std())

    # A tilt of the wavefront looks just like an offset of the second camera, so the start's tilt is kept.
    weights = started.abs().square().mean(0).flatten()
    ramps = points[before : -padding[1], before : -padding[1]].flatten(0, 1)
    ramps = ramps - weights @ ramps / weights.sum()
    tilt_of = torch.linalg.solve(ramps.T * weights @ ramps, ramps.T * weights)

    def factors() -> Tensor:
        return torch.exp(1j * (phases - (ramps @ (tilt_of @ phases.flatten())).view_as(phases)))

    def correlation() -> Tensor:
        turn = geometry[0] * unit**2 * 3
        offset = shift_px + geometry[1:3] * unit * pitch_m / plane.pixel_m
        rotation = torch.stack([turn.cos(), turn.sin(), -turn.sin(), turn.cos()]).reshape(2, 2)
        seen, inside = _resample(frames, points @ rotation + offset)
        guess = predicted(started * factors(), factor + geometry[3] * defocus_unit)
        return torch.cosine_similarity(*(_fluctuation(part * inside).flatten() for part in (guess, seen)), 0)

    optimiser = torch.optim.LBFGS(
        [phases, geometry], max_iter=FIT_STEPS, history_size=20, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = (1 - correlation()) * phases.numel()
        value.backward()
        return value.detach()

    optimiser.step(loss)
    with torch.no_grad():
        defocus_m = float(factor + geometry[3] * defocus_unit) * plane.defocus_m
        return RowPhases(start * factors().numpy(), defocus_m, float(correlation()))


def _resample(frames: Tensor, points_px: Tensor) -> tuple[Tensor, Tensor]:
    """The frames at `points_px` [row, column, 2] from their middle, and which points lie on them."""
    scaled = points_px / (torch.tensor(frames.shape[1:]) / 2)
    values = grid_sample(frames[None], scaled.flip(-1)[None], "bicubic", align_corners=False)[0]
    return values, scaled.detach().abs().amax(-1) < 0.97


def _fluctuation(intensities: Tensor) -> Tensor:
    """The speckle without its envelope, which would match under any phases."""
    scaled = intensities / intensities.mean()
    return scaled - scaled.mean(0)


def _best_shift(guess: Tensor, seen: Tensor) -> tuple[float, Tensor]:
    """The height of the cross-correlation's peak, and how many samples `seen` lies beyond `guess`."""
    spectra = [torch.fft.rfft2(_fluctuation(part)) for part in (guess, seen)]
    surface = torch.fft.irfft2((spectra[0].conj() * spectra[1]).sum(0), guess.shape[1:])
    side = len(surface)
    peak = torch.stack(torch.unravel_index(surface.argmax(), surface.shape))
    return float(surface.max()), (peak + side // 2) % side - side // 2
