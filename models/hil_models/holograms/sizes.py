"""The sizes in a far field, from the fitted beam. All are in cycles a panel pixel."""

import numpy as np
import torch

from hil_models.twin.beam import pixel_axes
from hil_models.twin.model import BenchModel

_ZERO_ORDER_SHARE = 0.98


def spot_radius(model: BenchModel) -> float:
    """Where a perfect focus falls to 1/e², in the direction in which it is widest."""
    power = model.beam().abs().square()
    profiles = [power.sum(dim=other) / power.sum() for other in (1, 0)]
    variances = [
        float(profile @ axis**2 - (profile @ axis) ** 2)
        for profile, axis in zip(profiles, pixel_axes(model.path.shape), strict=True)
    ]
    return 1 / (2 * np.pi * min(variances) ** 0.5)


def zero_order_radius(model: BenchModel) -> float:
    """The circle that holds nearly all of the unmodulated light, which no pattern can free of aberration."""
    beam = model.beam()
    power = torch.fft.fft2(beam).abs().square().ravel().numpy()
    radii = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, beam.shape), indexing="ij")).ravel()
    order = radii.argsort()
    return float(
        radii[order][np.searchsorted(power[order].cumsum(dtype=float), _ZERO_ORDER_SHARE * power.sum())]
    )
