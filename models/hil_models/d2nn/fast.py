"""The light in each detector region, at a small part of the plain path's cost.

Three facts make it cheap, and none changes the answer by more than the tolerance:

- A long gap is a low-rank matrix along each axis.
- Light reaches a mask and leaves it in few modes, so its products with them are fixed by a few of the mask's
  rows and columns. Fields are kept on those alone, and the mask is folded onto them once per step.
- The bench is linear and reciprocal. For a large batch the regions' few modes are sent backwards, which gives
  the matrix from image pixels to modes, and the batch is one matrix product.

A "mode" here is a singular vector of a gap's matrix: one of the few shapes of light that get across it. The
"plain path" is `Optics.field`, which carries every pixel of every plane.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg import qr
from torch import Tensor

from hil_models.d2nn.optics import Encoding, Optics, upright
from hil_models.d2nn.readout import Readout
from hil_models.learning.memory import COMPLEX_BYTES, FLOAT_BYTES
from hil_sim.optics.kernels import Line
from hil_sim.optics.propagation import fresnel_matrix, transfer
from hil_sim.optics.rays import gap
from hil_sim.optics.rotation import turned_centre

CACHE_BYTES = 2**20
"""Fields go through the CPU in pieces of about this size."""
_COPIES = 2  # a product and its factor, or its gradient
_GPU_PIECE_BYTES = 2**30  # a GPU is fastest on pieces far larger than a cache
_SHIFT_PADDING_PX = 32  # keeps a shift by FFT from wrapping one edge of a mask onto the other


class FastPath:
    """Region energies, in units of the power on one mirror.

    Args:
        tolerance: Modes whose amplitude is below this share of the strongest are dropped.
    """

    def __init__(
        self, optics: Optics, encoding: Encoding, readout: Readout, tolerance: float, device: str = "cpu"
    ) -> None:
        def tensor(array: NDArray) -> Tensor:
            return torch.tensor(np.ascontiguousarray(array), dtype=torch.complex64, device=device)

        rows, columns = (_axis(optics, encoding, readout, index, tolerance) for index in (0, 1))
        self._entry = tensor(rows.entry), tensor(columns.entry)
        self._folds = [(tensor(a), tensor(b)) for a, b in zip(rows.folds, columns.folds, strict=True)]
        self._gaps = [(tensor(a), tensor(b)) for a, b in zip(rows.gaps, columns.gaps, strict=True)]
        self._exit = tensor(rows.modes), tensor(columns.modes)
        # A region's energy is quadratic in its modes, so they can be dropped much sooner than a gap's.
        kept = np.nonzero(np.outer(rows.gains, columns.gains) ** 2 > tolerance / 2)
        self._kept = [torch.tensor(indices, device=device) for indices in kept]
        self._turns = [
            transfer(smooth, upright(smooth), optics.wavelength_m, gap(0), device=device)
            for smooth in (replace(layer, pixelated=False, centre_m=(0.0, 0.0)) for layer in optics.layers)
        ]
        mirrors = optics.dmd_leak + (1 - optics.dmd_leak) * encoding.bits()
        self._amplitudes = torch.tensor(mirrors, dtype=torch.float32, device=device)
        self._weights = torch.tensor(encoding.weights(), dtype=torch.float32, device=device)
        self._mirrors_per_pixel = np.prod(optics.dmd.shape) / encoding.side**2
        self._regions = len(readout.corners)
        self.modes = self._regions * len(kept[0])
        largest = max(len(along) * len(across) for along, across in self._folds)
        self._piece = max(
            1, (CACHE_BYTES if device == "cpu" else _GPU_PIECE_BYTES) // (COMPLEX_BYTES * largest)
        )

    def peak_bytes(self, batch: int, training: bool) -> int:
        """Roughly the most that `matrix` and a `batch` of images hold at once."""
        side, per_region = self._entry[0].shape[1], self.modes // self._regions
        planes = [len(along) * len(across) for along, across in self._folds]
        # Gradients need every region's fields on every mask; a prediction has one region's at a time.
        fields = per_region * (self._regions * sum(planes) if training else max(planes))
        matrix = side * max(planes) + side**2 * self.modes
        images = batch * len(self._weights) * (side**2 * FLOAT_BYTES + self.modes * COMPLEX_BYTES)
        return _COPIES * ((fields + matrix) * COMPLEX_BYTES + images)

    def fold(self, transmissions: Sequence[Tensor], shifts_px: Tensor | None = None) -> list[Tensor]:
        """Each mask reduced to its kept rows and columns (see `_skeleton`), as [kept row, kept column].

        `transmissions` has each SLM's complex factor [row, column]. `shifts_px` [layer, 2] misaligns them.
        """
        masks = []
        for layer, transmission in enumerate(transmissions):
            rows, columns = self._folds[layer]
            if shifts_px is not None:
                rows, columns = _shifted(rows, shifts_px[layer, 0]), _shifted(columns, shifts_px[layer, 1])
            masks.append(rows @ self._turns[layer](transmission) @ columns.T)
        return masks

    def energies(self, images: Tensor, masks: Sequence[Tensor]) -> Tensor:
        """[image, region] for 8-bit images [image, row, column], given the `masks` from `fold`.

        A few images are sent forwards. Once their planes outnumber the modes, `matrix` is cheaper.
        """
        if len(images) * len(self._weights) > self.modes:
            return self.energies_through(images, self.matrix(masks))
        planes = self._amplitudes[:, images.long()].flatten(0, 1).to(torch.complex64)
        amplitudes = torch.cat([self._forwards(piece, masks) for piece in planes.split(self._piece)])
        return self._detect(torch.view_as_real(amplitudes))

    def energies_through(self, images: Tensor, matrix: Tensor) -> Tensor:
        """The same as `energies`, given the result of `matrix`."""
        planes = self._amplitudes.index_select(1, images.flatten().int()).view(-1, len(matrix))
        return self._detect(planes @ torch.view_as_real(matrix).flatten(1))

    def matrix(self, masks: Sequence[Tensor]) -> Tensor:
        """[image pixel, mode]: the amplitude that each pixel gives each mode of each region.

        By reciprocity, that equals the field which the mode, sent backwards from the camera, leaves on the
        pixel. So each mode crosses the bench once, however many images follow (the adjoint method).

        Two shortcuts avoid work on whole fields. At the last mask a mode is still a row factor times a column
        factor, so row factors cross it alone (`halves`). At the first, all that happens to the columns is
        gathered into one small matrix for each row, which every mode shares (`to_image`).
        """
        (rows, columns), (along, across) = self._exit, self._kept
        entry_rows, entry_columns = self._entry
        if self._gaps:
            to_first = self._gaps[0][1]
            to_image = to_first @ (masks[0].T[:, :, None] * entry_columns[:, None]).flatten(1)
            # [row of the first mask, column of the second, image column]
            to_image = to_image.view(len(to_first), len(masks[0]), -1).transpose(0, 1).contiguous()
            # [row of the last mask but one, region, row factor, column of the last mask]
            halves = (self._gaps[-1][0].T[:, None, None] * rows) @ masks[-1]
        else:
            to_image = masks[0][:, :, None] * entry_columns
            halves = rows.permute(2, 0, 1)[..., None]

        pieces = []
        for half, factors in zip(halves.unbind(1), columns[:, across], strict=True):
            fields = half.index_select(1, along) * factors  # [row, mode, column], for one region
            for layer in range(len(masks) - 2, 0, -1):
                fields = (fields @ self._gaps[layer][1]) * masks[layer][:, None]
                fields = torch.tensordot(self._gaps[layer - 1][0].T, fields, 1)
            pieces.append(torch.tensordot(entry_rows.T, fields @ to_image, 1).transpose(1, 2))
        return torch.cat(pieces, 2).flatten(0, 1)

    def incident(self, images: Tensor) -> Tensor:
        """The power that each image leaves the DMD with."""
        power_of_value = self._weights @ self._amplitudes**2 * self._mirrors_per_pixel
        return power_of_value[images.long()].sum((1, 2))

    def _forwards(self, planes: Tensor, masks: Sequence[Tensor]) -> Tensor:
        """The amplitudes [plane, region, mode] that DMD `planes` [plane, row, column] give."""
        fields = _apply(*self._entry, planes.transpose(0, 1)) * masks[0][:, None]
        for step, mask in zip(self._gaps, masks[1:], strict=True):
            fields = _apply(*step, fields) * mask[:, None]
        rows, columns = self._exit
        halfway = (rows.flatten(0, 1) @ fields.flatten(1)).view(self._regions, -1, fields.shape[2])
        modes = (halfway @ columns.mT).unflatten(1, (rows.shape[1], -1)).permute(2, 0, 1, 3)
        return modes[:, :, self._kept[0], self._kept[1]]

    def _detect(self, amplitudes: Tensor) -> Tensor:
        """The camera sums the planes' intensities, each for its time."""
        parts = amplitudes.reshape(len(self._weights), -1, self._regions, 2 * self.modes // self._regions)
        return (
            self._weights[:, None, None] * torch.linalg.vector_norm(parts, dim=-1, dtype=torch.float32) ** 2
        ).sum(0)


def _apply(rows: Tensor, columns: Tensor, fields: Tensor) -> Tensor:
    """Fields lie as [row, field, column], so that each axis is one product with no copy."""
    return (rows @ fields.flatten(1)).view(len(rows), -1, fields.shape[2]) @ columns.T


def _shifted(fold: Tensor, shift_px: Tensor) -> Tensor:
    """`fold` [kept sample, pixel] for a mask that is moved by `shift_px`, by the Fourier shift theorem."""
    size = fold.shape[1] + _SHIFT_PADDING_PX
    ramp = torch.exp(2j * torch.pi * shift_px * torch.fft.fftfreq(size, device=fold.device))
    return torch.fft.ifft(torch.fft.fft(fold, size) * ramp)[:, : fold.shape[1]]


@dataclass(frozen=True)
class _Axis:
    """The bench along its rows or along its columns. A gap acts on the two separately."""

    entry: NDArray
    """[kept sample of the first mask, image pixel]"""
    folds: list[NDArray]
    """For each mask, [kept sample, pixel]."""
    gaps: list[NDArray]
    """Between the kept samples of neighbouring masks."""
    modes: NDArray
    """[region, mode, kept sample of the last mask]"""
    gains: NDArray
    """Each mode's amplitude in the region where it matters most, over the first's."""


def _axis(optics: Optics, encoding: Encoding, readout: Readout, index: int, tolerance: float) -> _Axis:
    grids = [optics.dmd, *map(upright, optics.layers)]
    lines = [Line.of(grid, index) for grid in grids]
    # A slight turn of the camera moves the regions, and hardly changes their shape.
    camera, regions = optics.camera, readout.grids(optics.camera)
    pixels = [replace(region, centre_m=turned_centre(region, 0.0)).axis(index) for region in regions]
    lines.append(Line(np.concatenate(pixels), camera.pitch_m, camera.pixelated))

    hops = [
        fresnel_matrix(*ends, optics.wavelength_m, length)
        for ends, length in zip(pairwise(lines), optics.gaps_m, strict=True)
    ]
    hops[0] = hops[0] @ np.eye(encoding.side)[encoding.owners(optics.dmd.shape[index])]
    kept, folds = zip(*(_skeleton(*pair, tolerance) for pair in pairwise(hops)), strict=True)
    gaps = [hop[end][:, start] for hop, (start, end) in zip(hops[1:-1], pairwise(kept), strict=True)]
    _, gains, modes = np.linalg.svd(hops[-1].reshape(len(regions), readout.side_px, -1), full_matrices=False)
    relative = (gains / gains[:, :1]).max(0)
    count = np.sum(relative**2 > tolerance / 2)
    modes = (gains[..., None] * modes)[:, :count, kept[-1]]
    return _Axis(hops[0][kept[0]], list(folds), gaps, modes, relative[:count])


def _skeleton(arriving: NDArray, leaving: NDArray, tolerance: float) -> tuple[NDArray, NDArray]:
    """The few pixels of a mask that can stand for all of it, along one axis.

    Light crosses the mask as `leaving @ diag(mask) @ arriving`, so the mask only ever meets products of an
    arriving mode and a leaving mode. Those products span few dimensions, so their values on as many
    well-chosen pixels fix them everywhere. This is an interpolative (skeleton) decomposition, with the pixels
    chosen by QR with column pivoting.

    `arriving` is [pixel, source] and `leaving` is [target, pixel]. Returns the indices of the kept pixels,
    and the matrix [kept pixel, pixel] that folds a mask onto them.
    """
    # The Gram matrix of all the products is the elementwise product of the two sides' Gram matrices.
    powers, shapes = np.linalg.eigh((arriving @ arriving.conj().T) * (leaving.T @ leaving.conj()))
    basis = shapes[:, powers > tolerance**2 * powers[-1]]
    kept = qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]]
    return kept, np.linalg.solve(basis[kept].T, basis.T)
