"""A first guess at each row, by expectation propagation (vector approximate message passing, VAMP).

Two things are known about the fields that a row gives: their amplitudes were measured, and they are linear in
the probes. Each fact in turn improves a Gaussian estimate of the fields, which is a mean and a variance. Each
hands on only what it has added (the extrinsic message), so that no evidence is counted twice.

With eight frames for each input this gets from noise to a correlation of 0.999 in about eight steps, each
costing one Gerchberg–Saxton step.
"""

import torch
from torch import Tensor

from hil_models.matrix.retrieval.probes import ProbeOperator

MAX_STEPS = 30
SETTLED_VARIANCE = 0.001
"""A row is finished once its fields are believed to be this close, as a share of their power."""
SPECTRAL_STEPS = 8
TINY = 1e-30  # keeps a dark field from dividing by zero
_LOST_VARIANCE = 0.9  # a row that ends above this has learnt next to nothing: 1 is complete ignorance
# A random start is right about 1/unknowns of a row's power by chance. It is trusted for only this share of
# that, because a row that trusts it more follows the noise.
_START_POWER = 0.05
_START_JITTER = 0.01  # the noise added to a spectral start
_SHARE_RANGE = (0.01, 1 - 1e-5)  # keeps a message's variance positive and finite


def first_guess(probes: ProbeOperator, amplitudes: Tensor, noise: Tensor) -> Tensor:
    """Coordinates [row, unknown] for `amplitudes` [row, probe] of rms 1, starting from `noise`.

    `noise` is complex Gaussian [row, unknown], of variance 1.
    """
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
    # The estimates assume fully developed speckle, and learn nothing from frames of little contrast.
    if len(lost := active[variance[:, 0] > _LOST_VARIANCE]):
        guess[lost] = spectral_start(probes, amplitudes[lost], noise[lost]) + _START_JITTER * noise[lost]
    return guess


def _add_amplitudes(fields: Tensor, variance: Tensor, intensities: Tensor) -> tuple[Tensor, Tensor]:
    """What the measured `intensities` add to the estimate `fields`, and the variance of that message.

    `fields` and `intensities` are [row, probe], and `variance` is [row, 1]. `fields` is overwritten.
    """
    power = power_of(fields)
    # Given its amplitude, a field lies on a circle, with a von Mises distribution of concentration κ in its
    # phase. Its mean is then gain × field, with I₁(κ)/I₀(κ) ≈ κ / (½ + √(κ² + 9/4)).
    root = torch.addcmul((0.75 * variance) ** 2, intensities, power).sqrt_()
    gain = intensities / root.add_(variance / 4)
    # The variance that is left, then the share of the old variance that this is.
    left = 1 - power.mul_(gain).mul_(gain).mean(1, keepdim=True)
    share = (left / variance).clamp_(*_SHARE_RANGE)
    return fields.mul_(gain.sub_(share).div_(1 - share)), variance * share / (1 - share)


def spectral_start(probes: ProbeOperator, amplitudes: Tensor, noise: Tensor) -> Tensor:
    """The direction that bright probes share and dark ones avoid, by power steps with momentum.

    This is the spectral initialisation of phase retrieval: the leading eigenvector of the probes' covariance,
    weighted by their frames. Shapes are those of `first_guess`.
    """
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
    """|fields|², without the square root that `abs` would take."""
    return torch.add(*torch.view_as_real(fields).square().unbind(-1))
