"""A measured transmission matrix."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Complex = NDArray[np.complex64]
Selection = NDArray[np.bool_]
"""[row, column]: true at the cells of a grid that are in use."""


@dataclass(frozen=True)
class TransmissionMatrix:
    """Output field = matrix · input field + offset, scaled so that |field|² is in camera counts."""

    matrix: Complex
    """[output, input]"""
    offset: Complex
    """[output]: the light that no input steers, such as a panel's unmodulated reflection."""
    inputs: Selection
    """Where the inputs lie on the panel's grid of macro-pixels, in row order."""
    outputs: Selection
    """Where the outputs lie in the camera's window, in row order."""

    def field(self, inputs: NDArray) -> Complex:
        """[pattern, output] for complex inputs [pattern, input]."""
        return inputs.astype(np.complex64) @ self.matrix.T + self.offset

    def intensity(self, inputs: NDArray) -> NDArray[np.float32]:
        return np.abs(self.field(inputs)) ** 2

    def singular_values(self) -> NDArray:
        gram = self.matrix.conj().T @ self.matrix
        return np.sqrt(np.linalg.eigvalsh(gram).clip(0))[::-1]


def unmask(values: NDArray, mask: Selection) -> NDArray:
    """Put [..., sample] back where the mask is set, with zeros elsewhere."""
    images = np.zeros((*values.shape[:-1], *mask.shape), values.dtype)
    images[..., mask] = values
    return images
