"""Known inputs for intensity-only retrieval, as operators from rows of a matrix to the fields they give.

Each operator works in coordinates in which it has orthonormal columns, so that its adjoint is also its
least-squares inverse.
"""

from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.fft import next_fast_len
from torch import Tensor

RANK_TOLERANCE = 1e-4
"""A direction that the probes excite with less than this share of the best one's amplitude is left out."""
_CPU_BLOCK_VALUES = 2**17  # complex fields that stay in a core's cache: 1 MiB


class ProbeOperator(Protocol):
    """A set of probes, as the linear map from a row of the matrix to the field that each probe gives."""

    count: int
    """How many probes there are. Each gives one frame."""
    unknowns: int
    """Complex coordinates in a row."""
    columns: int
    """Inputs in a row of the matrix."""
    device: str
    block_rows: int
    """Rows that a CPU works on fastest at once."""

    def forward(self, coordinates: Tensor) -> Tensor:
        """Fields [row, probe] from coordinates [row, unknown]."""

    def adjoint(self, fields: Tensor) -> Tensor:
        """The coordinates that give `fields` best."""

    def rows(self, coordinates: Tensor) -> Tensor:
        """The rows of the matrix that `coordinates` stand for."""

    def coordinates(self, rows: Tensor) -> Tensor:
        """The inverse of `rows`."""


class FourierProbes:
    """A few random phase masks, each under every Fourier ramp, so that a product is a few FFTs.

    These are the coded diffraction patterns of phase retrieval. There are about `sampling` for each input.

    One more input, lit alike in every probe, stands for the light that the modulator leaves unmodulated.
    It is the FFT's sample 0, whose phase no ramp changes, and comes back as the last column of `rows`.
    """

    def __init__(self, inputs: int, sampling: int = 8, seed: int = 0, device: str = "cpu") -> None:
        self.inputs, self.device = inputs, device
        self.unknowns = self.columns = inputs + 1
        self.ramps = next_fast_len(self.unknowns)
        masks = sampling * inputs // self.ramps
        self.count = masks * self.ramps
        self.block_rows = max(1, _CPU_BLOCK_VALUES // self.count)
        self._mask_turns = np.random.default_rng(seed).random((masks, self.ramps))
        self._mask_turns[:, 0] = 0
        weights = np.exp(2j * np.pi * self._mask_turns) / np.sqrt(self.count)
        self._masks = torch.from_numpy(weights).to(device, torch.complex64)
        self._conjugate_masks = self._masks.conj().resolve_conj()

    def phases(self, indices: NDArray[np.integer]) -> NDArray[np.float32]:
        """The phase of each input in the probes `indices`: [probe, input], in radians."""
        mask, ramp = np.divmod(indices, self.ramps)
        ramp_turns = np.outer(ramp, np.arange(1, self.unknowns)) % self.ramps / self.ramps
        return (2 * np.pi * (self._mask_turns[mask, 1 : self.unknowns] - ramp_turns)).astype(np.float32)

    def forward(self, coordinates: Tensor) -> Tensor:
        padded = torch.nn.functional.pad(coordinates, (0, self.ramps - self.unknowns))
        return torch.fft.fft(padded[:, None] * self._masks).flatten(1)

    def adjoint(self, fields: Tensor) -> Tensor:
        spectra = torch.fft.ifft(fields.unflatten(1, self._masks.shape), norm="forward")
        return spectra.mul_(self._conjugate_masks).sum(1)[:, : self.unknowns]

    def rows(self, coordinates: Tensor) -> Tensor:
        return coordinates.roll(-1, 1) / self.count**0.5

    def coordinates(self, rows: Tensor) -> Tensor:
        return rows.roll(1, 1) * self.count**0.5


class DenseProbes:
    """Any probes [probe, input]. What they leave unexplored comes back as zero."""

    block_rows = 64

    def __init__(self, fields: NDArray, device: str = "cpu") -> None:
        probes = torch.as_tensor(np.array(fields, np.complex128, order="C"), device=device)
        probes = probes if probes.imag.any() else probes.real  # real products take half the work
        powers, directions = torch.linalg.eigh(probes.mH @ probes)
        explored = powers > powers[-1] * RANK_TOLERANCE**2
        whitening = directions[:, explored] * powers[explored].rsqrt()
        self._basis = (probes @ whitening).to(torch.complex64 if probes.is_complex() else torch.float32)
        self._conjugate_basis = self._basis.conj().resolve_conj()
        self._whitening = whitening.to(torch.complex64)
        self._colouring = (directions[:, explored] * powers[explored].sqrt()).conj().to(torch.complex64)
        self.count, self.unknowns = self._basis.shape
        self.columns, self.device = len(whitening), device

    def forward(self, coordinates: Tensor) -> Tensor:
        return _product(coordinates, self._basis.T)

    def adjoint(self, fields: Tensor) -> Tensor:
        return _product(fields, self._conjugate_basis)

    def rows(self, coordinates: Tensor) -> Tensor:
        return coordinates @ self._whitening.T

    def coordinates(self, rows: Tensor) -> Tensor:
        return rows @ self._colouring


def _product(rows: Tensor, matrix: Tensor) -> Tensor:
    if matrix.is_complex():
        return rows @ matrix
    return torch.complex(*(torch.cat([rows.real, rows.imag]) @ matrix).chunk(2))
