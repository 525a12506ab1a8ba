"""Foci through a measured matrix, when the inputs have amplitude as well as phase."""

import numpy as np
import torch
from numpy.typing import NDArray

from hil_models.matrix.transmission import Complex, TransmissionMatrix

STEPS = 40
RMS_AMPLITUDE = 0.6
"""Brighter inputs would reach 1 more often, and dimmer ones sink into the light that no input steers."""


def sharpest_fields(tm: TransmissionMatrix, outputs: NDArray[np.intp]) -> Complex:
    """Inputs [focus, input], of modulus up to 1, that put the largest share of the light on each output.

    Minimises the total power less a reward for the field at the focus, which is a convex problem.
    It is solved by projected gradient descent with Nesterov's momentum.
    """
    matrix = torch.as_tensor(tm.matrix)
    gram, conjugates = matrix.T @ matrix.conj(), matrix[outputs].conj()
    # Start from phase conjugation at `RMS_AMPLITUDE`. The reward is sized so that, of all multiples of that
    # start, the start itself is the best.
    gains = torch.linalg.vecdot(conjugates, conjugates @ gram).real / conjugates.norm(dim=1) ** 2
    fields = previous = conjugates * RMS_AMPLITUDE / conjugates.abs().square().mean(1, keepdim=True).sqrt()
    pull = gains[:, None] * fields - torch.as_tensor(tm.offset) @ matrix.conj()
    rate = 1 / torch.linalg.eigvalsh(gram)[-1]
    for step in range(STEPS):
        ahead = torch.lerp(previous, fields, 1 + step / (step + 3))
        moved = ahead + rate * (pull - ahead @ gram)
        fields, previous = moved / moved.abs().clamp(min=1), fields
    return fields.numpy()
