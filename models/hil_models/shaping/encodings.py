"""Complex fields on modulators that cannot show them: amplitude on a phase-only SLM, phase on a DMD.

Both work within macro-pixels, and need optics that pass only low spatial frequencies, as a fibre does.
Fields are [pattern, row, column] with one value for each macro-pixel, of modulus at most 1.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from hil_models.shaping.panel_model import blur_matrix

STRIPE_PERIOD_PX = 4
"""Also the smallest macro-pixel: optics that resolved a smaller one would let the stripes through too."""
FULL_TURN = 2 * np.pi * 0.98
"""The codes stop just short of a turn, and a phase beyond them would wrap to zero."""
PASSED_CYCLES = 0.65
"""In cycles per macro-pixel: the encoded field is made right up to this frequency."""
POLISH_STEPS = 60
_MOMENTUM = 0.9  # of the polishing steps
_TURN = 2**16  # one fringe of a Lee hologram, counted so that 16-bit integers wrap with it


def spread(values: NDArray, macro_px: int) -> NDArray:
    """Repeat each value over its macro-pixel."""
    return values.repeat(macro_px, -1).repeat(macro_px, -2)


def stripes(phase_rad: ArrayLike, depth_rad: NDArray, macro_px: int) -> NDArray[np.float32]:
    """Pixel phases that lie `depth_rad` above and below `phase_rad`, in stripes two pixels wide.

    Stripes of one pixel, or a chequerboard, would lose twice as much depth to crosstalk.

    Optics that cannot resolve the stripes pass their mean, cos(depth)·exp(i·phase): double-phase encoding.
    """
    middle, depth = (part.repeat(macro_px, -1) for part in np.broadcast_arrays(phase_rad, depth_rad))
    row = middle + depth * np.resize([1, -1, -1, 1], depth.shape[-1])
    return row.astype(np.float32).repeat(macro_px, -2)


def stripe_contrast(taps: Sequence[float]) -> float:
    """The share of the stripes' depth that survives a blur of the phase across them."""
    return float(abs(np.exp(2j * np.pi * np.arange(len(taps)) / STRIPE_PERIOD_PX) @ taps))


def encode_amplitudes(amplitudes: NDArray, macro_px: int, taps: Sequence[float]) -> NDArray[np.float32]:
    """Pixel phases for real `amplitudes`, around a mean phase of π so that no stripe wraps.

    The field that results is −amplitudes.
    """
    depth = np.arccos(amplitudes) / stripe_contrast(taps)
    return stripes(np.pi, np.minimum(depth, FULL_TURN - np.pi), macro_px)


def encode_fields(fields: NDArray, macro_px: int, taps: Sequence[Sequence[float]]) -> NDArray[np.float32]:
    """Pixel phases whose light, within the passed band, is `fields`.

    Double-phase stripes are the start. Where a phase wraps round 2π, crosstalk blurs that jump and spoils
    them. So every pixel is then corrected, by projected gradient descent through a model of the blur.
    """
    start = stripes(np.angle(fields), np.arccos(np.abs(fields).clip(max=1)), macro_px) % (2 * np.pi)
    height, width = start.shape[-2:]
    blurs = [
        torch.tensor(blur_matrix(side, each)).float()
        for side, each in zip((height, width), taps, strict=True)
    ]
    bands = [torch.tensor(_band_matrix(side, macro_px)) for side in (height, width)]

    def passed(parts: Tensor) -> Tensor:
        return bands[0] @ parts @ bands[1].T

    wanted = spread(fields, macro_px)
    target = passed(torch.tensor(np.stack([wanted.real, wanted.imag]), dtype=torch.float32))
    phases = previous = torch.tensor(start).clamp(0, FULL_TURN)
    for _ in range(POLISH_STEPS):
        ahead = torch.lerp(previous, phases, 1 + _MOMENTUM)
        blurred = blurs[0] @ ahead @ blurs[1].T
        cos, sin = blurred.cos(), blurred.sin()
        real, imaginary = bands[0].T @ (passed(torch.stack([cos, sin])) - target) @ bands[1]
        gradient = blurs[0].T @ (imaginary * cos - real * sin) @ blurs[1]
        phases, previous = (ahead - gradient).clamp(0, FULL_TURN), phases
    return phases.numpy()


def _band_matrix(side: int, macro_px: int) -> NDArray[np.float32]:
    """The orthonormal cosines [wave, pixel] within the passed band."""
    waves = np.arange(round(2 * PASSED_CYCLES * side / macro_px))
    cosines = np.cos(np.pi * np.outer(waves, np.arange(side) + 0.5) / side)
    return (cosines / np.linalg.norm(cosines, axis=1, keepdims=True)).astype(np.float32)


def lee_hologram(fields: NDArray, macro_px: int, carrier: tuple[float, float]) -> NDArray[np.bool_]:
    """Mirrors [pattern, row, column] whose diffraction order at `carrier` is `fields` / π.

    The fringes' position carries the phase and their width the amplitude (Lee's method).
    `carrier` is in cycles per mirror along the rows and the columns.
    """
    rows, columns = (np.arange(side * macro_px) for side in fields.shape[-2:])
    ramp = np.rint(np.add.outer(rows * carrier[0], columns * carrier[1]) % 1 * _TURN).astype(np.int64)
    width = np.arcsin(np.abs(fields).clip(max=1)) / np.pi
    edge = np.rint((np.angle(fields) / (2 * np.pi) + width / 2) * _TURN).astype(np.int64)
    # A mirror is on if its place within the fringe is less than the fringe's width.
    position = spread(edge.astype(np.uint16), macro_px) + ramp.astype(np.uint16)
    return position < spread(np.rint(width * _TURN).astype(np.uint16), macro_px)
