"""The test oracle for propagation: exact scalar diffraction between two copies of one grid, by FFT.

No emulator or model uses it. They call `propagation.transfer`, which joins any two grids but makes
approximations for speed. The tests and benchmarks measure its error against this.
"""

from dataclasses import replace

import torch
from scipy.fft import next_fast_len
from torch import Tensor

from hil_sim.optics.grid import Grid
from hil_sim.optics.kernels import Line, PlaneWaves, gap_response


class AngularSpectrum:
    """The angular-spectrum method without aliasing, at any distance.

    The transfer function is integrated finely enough for every wave that can land in the window, and the
    resulting kernel is applied as a zero-padded convolution, so nothing wraps round. Evanescent waves decay.
    """

    def __init__(
        self,
        grid: Grid,
        wavelength_m: float,
        distance_m: float,
        *,
        dtype: torch.dtype = torch.complex64,
        device: str = "cpu",
    ) -> None:
        self._shape = grid.shape
        point = replace(grid, shape=(1, 1), centre_m=(0.0, 0.0))
        offsets = replace(point, shape=(2 * grid.shape[0] - 1, 2 * grid.shape[1] - 1))
        rows, columns = (
            PlaneWaves(Line.of(point, index), Line.of(offsets, index), wavelength_m, distance_m)
            for index in (0, 1)
        )
        response = gap_response(rows.frequencies, columns.frequencies, wavelength_m, distance_m)
        kernel = torch.from_numpy(rows.synthesis() @ response @ columns.synthesis().T)
        self._padded = [next_fast_len(side) for side in offsets.shape]
        self._spectrum = torch.fft.fft2(kernel, self._padded).to(device, dtype)

    def __call__(self, field: Tensor) -> Tensor:
        rows, columns = self._shape
        full = torch.fft.ifft2(torch.fft.fft2(field, self._padded) * self._spectrum)
        return full[..., rows - 1 : 2 * rows - 1, columns - 1 : 2 * columns - 1]

    def lost_fraction(self, field: Tensor) -> Tensor:
        """The share of each field's power that is evanescent, or too steep to land in the window."""
        return 1 - self(field).abs().square().sum((-2, -1)) / field.abs().square().sum((-2, -1))
