"""The matrix of a thick scatterer."""

import math

import numpy as np
from numpy.typing import NDArray

from hil_sim.emulation.medium import Facet, MediumMatrix, facet_grid
from hil_sim.layout.parts import Scatterer


def scatterer_matrix(
    scatterer: Scatterer, wavelength_m: float, rng: np.random.Generator, device: str
) -> MediumMatrix:
    """Each plane wave that enters the patch within the NA leaves as a speckle of its own."""
    truth, grid = scatterer.emulator, facet_grid(scatterer, wavelength_m)
    patch = Facet(grid, np.flatnonzero(grid.radius() <= scatterer.width_m / 2))
    frequencies = np.fft.fftfreq(grid.shape[0], grid.pitch_m)
    rows, columns = np.nonzero(np.hypot(frequencies[:, None], frequencies) <= scatterer.na / wavelength_m)

    def plane_waves(facet: Facet) -> NDArray:
        """[sample, wave], orthonormal over the whole grid."""
        y, x = np.unravel_index(facet.samples, grid.shape)
        along = np.exp(2j * np.pi * np.outer(grid.axis(0), frequencies))
        return along[np.ix_(y, rows)] * along[np.ix_(x, columns)] / grid.shape[0]

    # Random phases and a Fourier transform mix the waves, so that drift is not one phase for each input.
    waves = plane_waves(patch)
    launch = np.fft.fft(waves.conj() * np.exp(2j * np.pi * rng.random(len(rows))), norm="ortho")
    far_side = Facet.disc(grid)
    leaving = plane_waves(far_side).T

    def speckles(share: float) -> NDArray:
        """White noise over the patch, of which the NA is kept: [channel, sample]."""
        real, imaginary = rng.standard_normal((2, len(rows), len(patch.samples)))
        fields = (real + 1j * imaginary) @ waves.conj() @ leaving
        return fields * (math.sqrt(share * scatterer.transmission * len(rows)) / np.linalg.norm(fields))

    crossed = truth.cross_polarisation
    emerge = [speckles(share) for share in ([1 - crossed, crossed] if crossed else [1.0])]
    return MediumMatrix((patch, far_side), launch, emerge, truth.correlation_after_hour, rng, device)
