"""A first guess at each row, by expectation propagation (vector approximate message passing).

Two beliefs about the fields take turns: that they have the measured amplitudes, and that the probes can
give them. Each passes on only what it adds to the other, with a variance. With eight frames an input this
gets from noise to a correlation of 0.999 in about eight steps, each costing one Gerchberg–Saxton step.
"""

import torch
from torch import Tensor

from hil_models.matrix.retrieval.probes import ProbeOperator

MAX_STEPS = 30
SETTLED_VARIANCE = 0.001
"""A row is finished once its fields are believed to be this close, as a share of their power."""
SPECTRAL_STEPS = 8
TINY = 1e-30
_LOST_VARIANCE = 0.9
_START_POWER = 0.05  # of what chance gets right; claiming more sends a row after the noise


def first_guess(probes: ProbeOperator, amplitudes: Tensor, noise: Tensor) -> Tensor:
    """Coordinates [row, unknown] for `amplitudes` [row, probe] of rms 1, starting from `noise`."""
    sampling = probes.count / probes.unknowns
    guess, active = torch.empty_like(noise), torch.arange(len(noise), device=noise.device)
    intensities = amplitudes.square()
    fields = probes.forward(noise * (_START_POWER * sampling / probes.unknowns) ** 0.5)
    variance = torch.full((len(noise), 1), 1 - _START_POWER / probes.unknowns, device=noise.device)
    for _ in range(MAX_STEPS):
        fields, variance = _add_amplitudes(fields, variance, intensities)
        coordinates = probes.adjoint(fields) * (sampling / (sampling + variance))
        guess[active] = coordinates
        unsettled = variance[:, 0] > SETTLED_VARIANCE * (sampling - 1)
        if not unsettled.any():
            return guess
        if not unsettled.all():
            active, coordinates, fields, variance, intensities = (
                each[unsettled] for each in (active, coordinates, fields, variance, intensities)
            )
        # What the projection adds is its result, less the share that came straight from `fields`.
        spare = sampling + variance - 1
        fields = probes.forward(coordinates * (1 + 1 / spare)).addcmul_(fields, (-1 / spare).to(fields.dtype))
        variance = variance / spare
    # Frames of little contrast are not the speckle that the beliefs assume, and teach them nothing.
    if len(lost := active[variance[:, 0] > _LOST_VARIANCE]):
        guess[lost] = spectral_start(probes, amplitudes[lost], noise[lost]) + 0.01 * noise[lost]
    return guess


def _add_amplitudes(fields: Tensor, variance: Tensor, intensities: Tensor) -> tuple[Tensor, Tensor]:
    """What the frames add to the belief in `fields`, and its variance. Works in place."""
    power = power_of(fields)
    # The mean on the ring of measured amplitude is gain × field, with I₁(κ)/I₀(κ) ≈ κ / (½ + √(κ² + 9/4)).
    root = torch.addcmul((0.75 * variance) ** 2, intensities, power).sqrt_()
    gain = intensities / root.add_(variance / 4)
    left = 1 - power.mul_(gain).mul_(gain).mean(1, keepdim=True)
    share = (left / variance).clamp_(0.01, 1 - 1e-5)
    return fields.mul_(gain.sub_(share).div_(1 - share)), variance * share / (1 - share)


def spectral_start(probes: ProbeOperator, amplitudes: Tensor, noise: Tensor) -> Tensor:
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
        scale = (probes.count / power_of(following).sum(1, keepdim=True).clamp(min=TINY)).sqrt()
        current, previous = following * scale, current * scale
    return current


def power_of(fields: Tensor) -> Tensor:
    return torch.add(*torch.view_as_real(fields).square().unbind(-1))
