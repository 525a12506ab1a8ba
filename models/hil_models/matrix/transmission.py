"""A measured transmission matrix."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Complex = NDArray[np.complex64]
Selection = NDArray[np.bool_]
"""[row, column]: true at the cells of a grid that are in use."""

_RIDGE = 1e-6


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

    @classmethod
    def of_rows(cls, rows: Complex, inputs: Selection, outputs: Selection) -> "TransmissionMatrix":
        return cls(np.ascontiguousarray(rows[:, :-1]), rows[:, -1].copy(), inputs, outputs)

    @property
    def rows(self) -> Complex:
        """The matrix with the offset as a last column."""
        return np.column_stack([self.matrix, self.offset])

    def field(self, inputs: NDArray) -> Complex:
        """[pattern, output] for complex inputs [pattern, input]."""
        return inputs.astype(np.complex64) @ self.matrix.T + self.offset

    def intensity(self, inputs: NDArray) -> NDArray[np.float32]:
        return np.abs(self.field(inputs)) ** 2

    def singular_values(self) -> NDArray:
        gram = self.matrix.conj().T @ self.matrix
        return np.sqrt(np.linalg.eigvalsh(gram).clip(0))[::-1]


class LinearFit:
    """Least squares of responses on fields, gathered a block at a time."""

    def __init__(self) -> None:
        self._gram: NDArray = np.zeros((), complex)
        self._moments: NDArray = np.zeros((), complex)

    def add(self, fields: NDArray, responses: NDArray) -> None:
        """[frame, input] and [frame, response]."""
        self._gram = self._gram + fields.conj().T @ fields
        self._moments = self._moments + fields.conj().T @ responses

    def solve(self) -> Complex:
        """[input, response]"""
        ridge = _RIDGE * self._gram.diagonal().real.mean() * np.eye(len(self._gram))
        return np.linalg.solve(self._gram + ridge, self._moments).astype(np.complex64)


def with_constant(fields: NDArray) -> Complex:
    """Fields [pattern, input] with a last input that is always 1, as the offset is."""
    return np.column_stack([fields, np.ones(len(fields))]).astype(np.complex64)


def unmask(values: NDArray, mask: Selection) -> NDArray:
    """Put [..., sample] back where the mask is set, with zeros elsewhere."""
    images = np.zeros((*values.shape[:-1], *mask.shape), values.dtype)
    images[..., mask] = values
    return images
