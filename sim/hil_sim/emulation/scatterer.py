"""The matrix of a thick scatterer."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from hil_sim.emulation.medium import Facet, MediumMatrix, facet_grid
from hil_sim.layout.parts import Scatterer
from hil_sim.noise import standard_normal


def scatterer_matrix(
    scatterer: Scatterer, wavelength_m: float, rng: np.random.Generator, device: str
) -> MediumMatrix:
    """Each plane wave that enters the patch within the NA leaves as a speckle of its own."""
    truth, grid = scatterer.emulator, facet_grid(scatterer, wavelength_m)
    in_patch = grid.radius() <= scatterer.width_m / 2
    patch, far_side = Facet(grid, np.flatnonzero(in_patch)), Facet.disc(grid)
    frequencies = fft.fftfreq(grid.shape[0], grid.pitch_m)
    in_band = np.hypot(frequencies[:, None], frequencies) <= scatterer.na / wavelength_m
    channels = int(in_band.sum())

    # The plane waves' amplitudes are mixed by a unitary matrix, so that drift is not a phase for each input.
    mixing = fft.fft(np.diag(np.exp(2j * np.pi * rng.random(channels))), norm="ortho")
    spectra = np.zeros((channels, *grid.shape), np.complex64)
    spectra[:, in_band] = mixing.T
    launch = fft.fft2(spectra, norm="ortho")[:, in_patch].T

    def speckles(share: float) -> NDArray:
        """White noise over the patch, of which the NA is kept: [channel, sample]."""
        noise = standard_normal(rng, (channels, *grid.shape, 2)).view(np.complex64)[..., 0] * in_patch
        fields = (
            fft.ifft2(fft.fft2(noise) * in_band).reshape(channels, -1)[:, far_side.samples].astype(complex)
        )
        return fields * (math.sqrt(share * scatterer.transmission * channels) / np.linalg.norm(fields))

    crossed = truth.cross_polarisation
    emerge = [speckles(share) for share in ([1 - crossed, crossed] if crossed else [1.0])]
    return MediumMatrix((patch, far_side), launch, emerge, truth.correlation_after_hour, rng, device)
