"""The input phases that give a wanted output."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil_devices.codecs import PHASE_STEPS, TAU, GammaTable
from hil_models.matrix.transmission import TransmissionMatrix

_BATCH = 256
_FOCUS_RATE_RAD, _IMAGE_RATE_RAD = 0.1, 0.3  # Adam's first step, which falls linearly to zero
_BRIGHTNESS_WEIGHT = 0.01  # the correlation that is given up for a factor of e in an image's brightness


def conjugate_phases(tm: TransmissionMatrix, outputs: NDArray[np.intp]) -> NDArray:
    """For each of `outputs`, the phases that bring every input there in step with the offset."""
    return np.angle(tm.offset[outputs, None]) - np.angle(tm.matrix[outputs])


def inverse_phases(tm: TransmissionMatrix, targets: NDArray, regularisation: float = 0.1) -> NDArray:
    """The phases [target, input] that the matrix's inverse gives for intensities [target, output].

    This is Eq. 5 of Rahmani et al., Light Sci. Appl. 7, 69 (2018), with Tikhonov regularisation added.

    Args:
        regularisation: Relative to the mean squared singular value.
    """
    matrix = torch.as_tensor(tm.matrix)
    gram = matrix.mH @ matrix
    gram.diagonal().add_(regularisation * gram.diagonal().real.mean())
    wanted = torch.as_tensor(np.sqrt(targets).astype(np.complex64))
    return torch.linalg.solve(gram, matrix.mH @ wanted.T).T.angle().numpy()


def sharpest_foci(
    tm: TransmissionMatrix, outputs: NDArray[np.intp], table: GammaTable, steps: int, device: str = "cpu"
) -> NDArray:
    """Phases that give each of `outputs` the largest share of the transmitted power."""
    where = torch.as_tensor(outputs, device=device)

    def loss(intensity: Tensor, rows: slice) -> Tensor:
        return intensity.sum(dim=1).log() - intensity.gather(1, where[rows, None])[:, 0].log()

    return _optimise(tm, conjugate_phases(tm, outputs), table, loss, steps, _FOCUS_RATE_RAD, device)


def closest_images(
    tm: TransmissionMatrix, targets: NDArray, table: GammaTable, steps: int, device: str = "cpu"
) -> NDArray:
    """Phases whose output correlates best with the intensities `targets` [target, output]."""
    wanted = torch.as_tensor(targets, dtype=torch.float32, device=device)
    wanted = torch.nn.functional.normalize(wanted - wanted.mean(dim=1, keepdim=True))

    def loss(intensity: Tensor, rows: slice) -> Tensor:
        contrast = intensity - intensity.mean(dim=1, keepdim=True)
        signal = (contrast * wanted[rows]).sum(dim=1)
        # A brighter image stands further above what the matrix gets wrong.
        return -signal / contrast.norm(dim=1) - _BRIGHTNESS_WEIGHT * signal.clamp(min=1e-9).log()

    return _optimise(tm, inverse_phases(tm, targets), table, loss, steps, _IMAGE_RATE_RAD, device)


def _optimise(
    tm: TransmissionMatrix,
    start: NDArray,
    table: GammaTable,
    loss: Callable[[Tensor, slice], Tensor],
    steps: int,
    rate: float,
    device: str,
) -> NDArray:
    """Adam on the phases [pattern, input], in radians, from `start`.

    Each step is scored on the codes that the panel would get, with gradients that ignore the rounding (a
    straight-through estimator).
    """
    matrix, offset = (torch.as_tensor(part, device=device) for part in (tm.matrix.T.copy(), tm.offset))
    shown = table.decode(table.encode(np.arange(PHASE_STEPS) * TAU / PHASE_STEPS))
    levels = torch.as_tensor(shown, dtype=torch.float32, device=device)
    found = []
    for first in range(0, len(start), _BATCH):
        rows = slice(first, first + _BATCH)
        phase = torch.tensor(start[rows], dtype=torch.float32, device=device, requires_grad=True)
        mean, square = torch.zeros_like(phase), torch.zeros_like(phase)
        for step in range(1, steps + 1):
            nearest = levels[(phase.detach() * (PHASE_STEPS / TAU)).round().long() % PHASE_STEPS]
            quantised = phase + (nearest - phase).detach()
            field = torch.complex(quantised.cos(), quantised.sin()) @ matrix + offset
            (gradient,) = torch.autograd.grad(
                loss(field.real.square() + field.imag.square(), rows).sum(), phase
            )
            # Adam, with both moments decaying by 0.9 and one second moment for each pattern. It is written
            # out because torch.optim takes longer to import than a small job takes to run.
            mean.lerp_(gradient, 0.1)
            square.lerp_(gradient.square().mean(dim=1, keepdim=True), 0.1)
            direction = mean / (square * (1 - 0.9**step)).sqrt().clamp(min=1e-20)
            phase.data.sub_(direction, alpha=rate * (1 - (step - 1) / steps))
        found.append(phase.detach().cpu().numpy())
    return np.concatenate(found)
