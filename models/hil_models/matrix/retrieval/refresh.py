"""Follow a drifting matrix from far fewer frames than it took to measure.

Two frames for each input cannot fix a row alone. But drift only mixes the fibre's modes, so the rows stay
tied together: the outputs remain in the span of the old matrix, which also keeps the rows' phases.
"""

import numpy as np
import torch
from numpy.typing import NDArray

from hil_models.matrix.retrieval.probes import FourierProbes
from hil_models.matrix.retrieval.rows import impose

MOMENTUM = 0.9
MAX_STEPS = 120
CONVERGED_GAIN = 0.003
"""The fit stops once a step removes less than this share of the error, on average over `_WINDOW` steps."""
WEAKEST_MODE = 0.05
"""Singular values below this share of the typical one are taken as noise."""
_WINDOW = 5  # momentum makes single steps uneven
_MIN_STEPS = 10  # for the momentum to build up


def refresh_matrix(matrix: NDArray, probes: FourierProbes, shown: NDArray, frames: NDArray) -> NDArray:
    """The matrix nearest to `matrix` that explains `frames` [frame, output] of the probes `shown`.

    `matrix` is [output, input] with its row phases fixed, and the static field as its last column.
    """
    old = torch.tensor(matrix, dtype=torch.complex64, device=probes.device)
    powers, directions = torch.linalg.eigh(old.mH @ old)
    guided = powers > WEAKEST_MODE**2 * powers.square().sum() / powers.sum()
    modes = old @ (directions[:, guided] * powers[guided].rsqrt())
    amplitudes = torch.zeros(len(old), probes.count, device=probes.device)
    amplitudes[:, shown] = (
        torch.tensor(frames.T, dtype=torch.float32, device=probes.device).clamp(min=0).sqrt()
    )
    unseen = torch.tensor(np.setdiff1d(np.arange(probes.count), shown), device=probes.device)

    current = previous = probes.coordinates(old)
    errors = []
    # Gerchberg–Saxton steps with momentum, each followed by a projection onto the old matrix's output modes.
    # A probe that was not shown keeps the amplitude that is predicted for it.
    for step in range(MAX_STEPS):
        fields = probes.forward(torch.lerp(previous, current, 1 + MOMENTUM))
        magnitudes = fields.abs()
        amplitudes[:, unseen] = magnitudes[:, unseen]
        errors.append(float(torch.dist(magnitudes, amplitudes)))
        current, previous = modes @ (modes.mH @ probes.adjoint(impose(fields, amplitudes))), current
        if step >= _MIN_STEPS and errors[-1] > (1 - _WINDOW * CONVERGED_GAIN) * errors[-1 - _WINDOW]:
            break
    return probes.rows(current).cpu().numpy()
