"""The sets of patterns with which a matrix is probed."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from hil_models.matrix.transmission import Complex, Selection

BasisName = Literal["plane-wave", "hadamard", "pixel"]


@dataclass(frozen=True)
class Basis:
    """Input patterns that form a matrix with orthogonal columns, so that `solve` needs no inverse.

    A phase-only panel cannot turn an input off. So the inputs that a probe does not address (0) rest at fixed
    phases, and stepping the probe's phase tells its light from theirs.
    """

    probes: Complex
    """[probe, input], each of modulus 1 or 0."""
    rest: Complex
    """[input]: the field of each input while it is not addressed."""

    def phases(self, probe: int, step_rad: float) -> NDArray[np.float32]:
        """The phase of each input in radians, with the addressed ones advanced by `step_rad`."""
        vector = self.probes[probe]
        return np.angle(np.where(vector != 0, vector * np.complex64(np.exp(1j * step_rad)), self.rest))

    def stepped(
        self, probes: range, steps: int, rng: np.random.Generator
    ) -> tuple[NDArray[np.float32], Complex]:
        """Probes at evenly spaced phases, each in its own order, so that flicker cannot keep time with them.

        Returns the phases to show [probe × step, input], and the weights [probe, 1, step] whose product with
        the responses [probe, step, output] keeps the part that follows the step's phase.
        """
        angles = rng.permuted(np.tile(2 * np.pi * np.arange(steps) / steps, (len(probes), 1)), axis=1)
        phases = [
            self.phases(probe, angle) for probe, row in zip(probes, angles, strict=True) for angle in row
        ]
        return np.array(phases), (np.exp(-1j * angles) / steps).astype(np.complex64)[:, None]

    def solve(self, responses: NDArray) -> Complex:
        """The matrix [output, input] that gives `responses` [probe, output]; 0 for inputs never addressed."""
        uses = np.count_nonzero(self.probes, axis=0).clip(1).astype(np.float32)
        return responses.T @ (self.probes.conj() / uses)


def make_basis(
    name: BasisName, inputs: Selection, rest: Complex, addressed: Selection | None = None
) -> Basis:
    """A basis for the `addressed` part of the `inputs`, both masks on the panel's grid of macro-pixels."""
    addressed = inputs if addressed is None else addressed
    columns = addressed[inputs]
    count = int(columns.sum())
    if name == "plane-wave":
        ramps = []
        for position in np.nonzero(addressed):
            side = int(np.ptp(position)) + 1
            ramps.append(np.exp(2j * np.pi * np.outer(np.fft.fftfreq(side), position)).astype(np.complex64))
        vectors = (ramps[0][:, None] * ramps[1]).reshape(-1, count)
    elif name == "hadamard":
        # On random phases the probes spread their light evenly, and meet crosstalk as later patterns will.
        vectors = linalg.hadamard(1 << (count - 1).bit_length(), np.int8)[:, :count] * rest[columns]
    else:
        vectors = np.diag(rest[columns])
    probes = np.zeros((len(vectors), len(rest)), np.complex64)
    probes[:, columns] = vectors
    return Basis(probes, rest)
