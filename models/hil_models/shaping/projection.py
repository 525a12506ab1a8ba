"""The input phases that give a wanted output."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil_models.matrix.transmission import TransmissionMatrix

Response = Callable[[Tensor], Tensor]
"""Phases [pattern, input] to the fields that a panel really gives for them."""

_BATCH = 256
_ROUGH_SHARE = 0.6  # of an image's steps
_RATE_RAD = 0.3  # Adam's first step, which falls linearly to zero
_EVENNESS = 10  # weighs the variance of several points' log intensities against their mean
_BRIGHTNESS_WEIGHT = 0.01  # the correlation that is given up for a factor of e in an image's brightness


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


def best_foci(
    tm: TransmissionMatrix,
    rows: NDArray,
    powers: NDArray,
    response: Response,
    sharpness: float,
    steps: int,
    device: str = "cpu",
) -> NDArray:
    """Phases [pattern, input] that each light some points, with intensities in the ratio of `powers` [point].

    Args:
        rows: [pattern, point, input], and the offset as a last column: the matrix at each point.
        sharpness: 0 makes the points brightest, and 1 gives them the largest share of all the outputs' light.
    """
    points = torch.tensor(rows, dtype=torch.complex64, device=device)
    wanted = torch.tensor(powers / powers.sum(), dtype=torch.float32, device=device)
    matrix, offset = _parts(tm, device)

    def loss(fields: Tensor, patterns: slice) -> Tensor:
        peaks = _power((points[patterns, :, :-1] @ fields[..., None])[..., 0] + points[patterns, :, -1])
        levels = (peaks / wanted).clamp(min=1e-20).log()
        cost = _EVENNESS * levels.var(dim=1, correction=0) - levels.mean(dim=1)
        return cost + sharpness * _power(fields @ matrix + offset).sum(dim=1).log() if sharpness else cost

    # Phase conjugation, with each point in step with the light that is there whatever the phases. Mirrors
    # that are only on or off leave half of every input's field in it.
    turn = torch.arange(8.0, device=device)[:, None].expand(-1, rows.shape[-1] - 1) * np.pi / 4 + 0.1
    steady = rows @ np.append(response(turn).mean(dim=0).cpu().numpy(), 1)
    turns = np.exp(1j * np.angle(steady))[..., None] * np.sqrt(powers)[:, None]
    start = np.angle((turns * rows[..., :-1].conj()).sum(axis=1))
    return _optimise(start, response, loss, steps, 0, device)


def closest_images(
    tm: TransmissionMatrix, targets: NDArray, response: Response, steps: int, device: str = "cpu"
) -> NDArray:
    """Phases whose output correlates best with the intensities `targets` [target, output]."""
    wanted = torch.as_tensor(targets, dtype=torch.float32, device=device)
    wanted = torch.nn.functional.normalize(wanted - wanted.mean(dim=1, keepdim=True))

    matrix, offset = _parts(tm, device)

    def loss(fields: Tensor, rows: slice) -> Tensor:
        intensity = _power(fields @ matrix + offset)
        contrast = intensity - intensity.mean(dim=1, keepdim=True)
        signal = (contrast * wanted[rows]).sum(dim=1)
        # A brighter image stands further above what the matrix gets wrong.
        return -signal / contrast.norm(dim=1) - _BRIGHTNESS_WEIGHT * signal.clamp(min=1e-9).log()

    return _optimise(inverse_phases(tm, targets), response, loss, steps, round(_ROUGH_SHARE * steps), device)


def _parts(tm: TransmissionMatrix, device: str) -> tuple[Tensor, Tensor]:
    return torch.as_tensor(tm.matrix.T.copy(), device=device), torch.as_tensor(tm.offset, device=device)


def _power(fields: Tensor) -> Tensor:
    return fields.real.square() + fields.imag.square()


def _optimise(
    start: NDArray,
    response: Response,
    loss: Callable[[Tensor, slice], Tensor],
    steps: int,
    rough_steps: int,
    device: str,
) -> NDArray:
    """Adam on the phases [pattern, input], in radians, from `start`.

    Each step is scored on the fields of the codes that the panel would get. The first `rough_steps` take the
    panel as flawless, which is far quicker.
    """
    found = []
    for first in range(0, len(start), _BATCH):
        rows = slice(first, first + _BATCH)
        phase = torch.tensor(start[rows], dtype=torch.float32, device=device, requires_grad=True)
        mean, square = torch.zeros_like(phase), torch.zeros_like(phase)
        for step in range(1, steps + 1):
            fields = response(phase) if step > rough_steps else torch.complex(phase.cos(), phase.sin())
            (gradient,) = torch.autograd.grad(loss(fields, rows).sum(), phase)
            # Adam, with both moments decaying by 0.9 and one second moment for each pattern. It is written
            # out because torch.optim takes longer to import than a small job takes to run.
            mean.lerp_(gradient, 0.1)
            square.lerp_(gradient.square().mean(dim=1, keepdim=True), 0.1)
            direction = mean / (square * (1 - 0.9**step)).sqrt().clamp(min=1e-20)
            phase.data.sub_(direction, alpha=_RATE_RAD * (1 - (step - 1) / steps))
        found.append(phase.detach().cpu().numpy())
    return np.concatenate(found)
