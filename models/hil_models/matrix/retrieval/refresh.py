"""Follow a drifting matrix from far fewer frames than it took to measure.

Two frames for each input cannot fix a row alone. But drift only mixes the medium's modes, so the rows stay
tied together: the outputs remain in the span of the old matrix, which also keeps the rows' phases.
"""

import torch
from numpy.typing import NDArray

from hil_models.matrix.retrieval.rows import impose

MOMENTUM = 0.9
MAX_STEPS = 120
CONVERGED_GAIN = 0.003
"""The fit stops once a step removes less than this share of the error, on average over `_WINDOW` steps."""
WEAKEST_MODE = 0.005
"""Singular values below this share of the typical one are taken as noise."""
_DAMPING = 0.1  # keeps what the few probes say little about near its old value
_WINDOW = 5  # momentum makes single steps uneven
_MIN_STEPS = 10  # for the momentum to build up


def refresh_matrix(matrix: NDArray, shown: NDArray, frames: NDArray, device: str = "cpu") -> NDArray:
    """The matrix nearest to `matrix` that explains the `frames` [frame, output] of the fields `shown`.

    `matrix` is [output, input] with its row phases fixed, and the static field as its last column.
    """
    old, fields = (torch.tensor(each, dtype=torch.complex64, device=device) for each in (matrix, shown))
    powers, directions = torch.linalg.eigh(old.mH @ old)
    guided = powers > WEAKEST_MODE**2 * powers.square().sum() / powers.sum()
    modes = old @ (directions[:, guided] * powers[guided].rsqrt())
    amplitudes = torch.tensor(frames.T, dtype=torch.float32, device=device).clamp(min=0).sqrt()
    gram = fields.mH @ fields
    gram.diagonal().add_(_DAMPING * gram.diagonal().real.mean())
    solver = torch.linalg.solve(gram, fields.mH).T

    current = previous = modes.mH @ old
    errors = []
    # Gerchberg–Saxton steps with momentum, on the weights of the old matrix's output modes.
    for step in range(MAX_STEPS):
        ahead = torch.lerp(previous, current, 1 + MOMENTUM)
        predicted = modes @ (ahead @ fields.T)
        change = impose(predicted.clone(), amplitudes).sub_(predicted)
        errors.append(float(change.norm()))
        current, previous = ahead + (modes.mH @ change) @ solver, current
        if step >= _MIN_STEPS and errors[-1] > (1 - _WINDOW * CONVERGED_GAIN) * errors[-1 - _WINDOW]:
            break
    return (modes @ current).cpu().numpy()
