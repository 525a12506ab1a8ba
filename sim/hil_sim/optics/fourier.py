"""Systems that are a Fourier transform between two diagonal factors, applied by FFT."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.fft import next_fast_len
from torch import Tensor

CHIRP_Z_SIDE = 192
"""Below this many samples a side, matrix products beat the chirp-z transform."""
_PERIOD_TOLERANCE = 1e-10  # how nearly 1/step must be a whole number for a plain FFT
_FORM_TOLERANCE = 1e-7  # the relative error within which a matrix counts as having the Fourier form


def fourier_form(
    matrices: tuple[NDArray, NDArray], step: float, dtype: torch.dtype, device: str
) -> Callable[[Tensor], Tensor] | None:
    """The separable map, if each matrix is after[j] exp(−2πi step j k) before[k] and an FFT pays.

    `matrices` act on the rows and on the columns, each as [output j, input k]. Otherwise the result is None.
    """
    sides = [side for matrix in matrices for side in matrix.shape]
    period = round(1 / abs(step))
    # A plain FFT of length 1/step serves if that is a whole number, holds every side, and is not mostly
    # padding. Any other step needs the chirp-z transform.
    matched = abs(period * abs(step) - 1) < _PERIOD_TOLERANCE and max(sides) <= period <= 2 * min(sides)
    if not matched and min(sides) < CHIRP_Z_SIDE:
        return None

    befores, afters, spectra = [], [], []
    for matrix in matrices:
        outputs, inputs = (np.arange(side) for side in matrix.shape)
        # With the Fourier kernel divided out, what is left must be the outer product of `after` and `before`.
        rest = matrix * np.exp(2j * np.pi * step * np.outer(outputs, inputs))
        row, column = divmod(int(np.abs(rest).argmax()), len(inputs))
        before, after = rest[row], rest[:, column] / rest[row, column]
        if not np.linalg.norm(rest - np.outer(after, before)) < _FORM_TOLERANCE * np.linalg.norm(rest):
            return None
        if not matched:  # Bluestein: 2jk = j² + k² − (j − k)², which makes the sum a convolution
            lags = np.arange(next_fast_len(len(inputs) + len(outputs)))
            lags[len(outputs) :] -= len(lags)
            spectra.append(np.fft.fft(np.exp(1j * np.pi * step * lags**2)))
            before, after = (
                part * np.exp(-1j * np.pi * step * np.arange(len(part)) ** 2) for part in (before, after)
            )
        befores.append(before)
        afters.append(after)

    first, last = (torch.tensor(np.outer(*parts), dtype=dtype, device=device) for parts in (befores, afters))
    rows, columns = last.shape
    if matched:
        transform, unscaled = (torch.fft.fft2, "backward") if step > 0 else (torch.fft.ifft2, "forward")
        return lambda field: transform(field * first, (period, period), norm=unscaled)[
            ..., :rows, :columns
        ].mul_(last)

    along, across = (torch.tensor(spectrum, dtype=dtype, device=device) for spectrum in spectra)

    def chirp_z(field: Tensor) -> Tensor:
        field = torch.fft.ifft(torch.fft.fft((field * first).mT, len(along)) * along)[..., :rows].mT
        return torch.fft.ifft(torch.fft.fft(field, len(across)) * across)[..., :columns] * last

    return chirp_z
